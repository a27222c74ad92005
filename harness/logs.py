"""Writes a `PredictionLog` as a file in the log format."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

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
