"""The alerts that `replay` raises on a stream, read from a Parquet file with default settings."""

import io
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from evenhand.core.categorical import MISSING
from evenhand.core.prediction_log import PredictionLog
from evenhand.core.schemas.status import VersionAlert
from evenhand.monitoring.replay import replay


def alerts(
    reference: PredictionLog, stream: PredictionLog | Iterable[PredictionLog]
) -> list[VersionAlert]:
    known = io.BytesIO()
    pyarrow.parquet.write_table(_table(reference), known)
    tables = map(_table, [stream] if isinstance(stream, PredictionLog) else stream)
    with tempfile.TemporaryDirectory() as folder:
        path, first = Path(folder, "log.parquet"), next(tables)
        with pyarrow.parquet.ParquetWriter(path, first.schema) as writer:
            writer.write_table(first)
            for table in tables:
                writer.write_table(table)
        return replay(path, known.getvalue()).alerts


def delay(raised: list[VersionAlert], onset: int, *names: str) -> float:
    """Rows from `onset` to the first of these alerts, or to any warning or page."""
    rows = [a.row for a in raised if (a.alert in names if names else a.severity != "info")]
    if rows and min(rows) <= onset:
        raise AssertionError(f"a false alarm at row {min(rows)}: {raised[0].message}")
    return min(rows, default=np.inf) - onset


def _table(log: PredictionLog) -> pa.Table:
    def text(codes, values):
        return pa.array(values).take(pa.array(codes, mask=codes == MISSING))

    if log.scores is None:
        columns = {"predicted": text(log.predicted, log.classes)}
    else:
        by_class = np.ascontiguousarray(log.scores.T)
        columns = {f"score_{name}": s for name, s in zip(log.classes, by_class, strict=True)}
    if log.label is not None:
        columns["label"] = text(log.label, log.classes)
    columns |= {f"group_{name}": text(c.codes, c.values) for name, c in log.groups.items()}
    if log.subject is not None:
        columns["subject"] = pa.array(log.subject, mask=log.subject == 0).cast(pa.string())
    if log.time is not None:
        columns["time"] = log.time
    return pa.table(columns)
