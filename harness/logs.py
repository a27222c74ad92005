"""Writes files in the log format."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from evenhand.core.categorical import MISSING, Categorical
from evenhand.core.prediction_log import PredictionLog
from evenhand.core.tables import write_csv


def write_log(log: PredictionLog, path: Path) -> None:
    """As CSV, with scores to seven significant digits and subjects as their hashes."""
    columns: dict[str, Iterable[object]] = {}
    if log.time is not None:
        columns["time"] = [None if np.isnan(time) else time for time in log.time.tolist()]
    if log.label is not None:
        columns["label"] = _texts(Categorical(log.label, log.classes))
    columns["predicted"] = _texts(Categorical(log.predicted, log.classes))
    if log.scores is not None:
        for name, scores in zip(log.classes, log.scores.T.tolist(), strict=True):
            columns[f"score_{name}"] = [None if np.isnan(p) else f"{p:.7g}" for p in scores]
    columns |= {f"group_{name}": _texts(column) for name, column in log.groups.items()}
    if log.subject is not None:
        columns["subject"] = [
            f"s{subject:x}" if subject else "" for subject in log.subject.tolist()
        ]
    usable = (log.predicted != MISSING) & (True if log.usable is None else log.usable)
    if not usable.all():
        columns["usable"] = np.where(usable, "true", "false").tolist()
    with path.open("wb") as file:
        file.writelines(write_csv(list(columns), zip(*columns.values(), strict=True)))


def _texts(column: Categorical) -> list[str]:
    values = (*column.values, "")
    return [values[code] for code in column.codes.tolist()]


def write_tables(path: Path, tables: Iterator[pa.Table]) -> Path:
    """Write the tables one after another, as CSV, Parquet or JSON Lines by the path's suffix."""
    with path.open("wb") as file:
        if path.suffix == ".parquet":
            pyarrow.parquet.write_table(pa.concat_tables(tables), file)
        for number, table in enumerate(tables):
            if path.suffix == ".csv":
                pyarrow.csv.write_csv(
                    table, file, pyarrow.csv.WriteOptions(include_header=not number)
                )
            else:
                file.writelines(orjson.dumps(row) + b"\n" for row in table.to_pylist())
    return path
