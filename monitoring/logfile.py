"""Logs in files: CSV, JSON Lines or Parquet. Importing this loads Arrow."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from monitoring.errors import BadInput, TooLarge
from monitoring.log import MISSING, Column, Log
from monitoring.logformat import (
    COLUMNS,
    PREDICTED_COLUMNS,
    parse_log,
    score_columns,
)
from monitoring.names import class_index, find_class, fold, without_point
from monitoring.tables import Table, read_table, write_csv
from monitoring.tables.reading import Source

MAX_CLASSES = 10_000


def read_log(source: Source, *, classes: Sequence[str] | None = None) -> Log:
    """A whole log, such as a reference. Unless they are given, its classes are those it names."""
    return whole_log(read_table(source, expect=COLUMNS), classes)


def whole_log(table: Table, classes: Sequence[str] | None = None) -> Log:
    log = parse_log(table, classes or named_classes(table, labels=True))
    if not (log.predicted != MISSING).any():
        raise BadInput(f"{table.origin.name} has no predictions")
    return log


def named_classes(
    table: Table, *, known: Sequence[str] = (), labels: bool = False
) -> tuple[str, ...]:
    """`known`, then the other classes that have scores or, with no scores, are predicted.

    A column of scores that is empty belongs to another model in the same file.
    """
    classes = tuple(known)
    index, scored = class_index(classes), score_columns(table)
    new = [name for name in scored if find_class(name, index) == MISSING]
    classes += tuple(name for name in new if not table.is_blank(scored[name]))
    if all(map(table.is_blank, scored.values())):
        columns = [table.find(*PREDICTED_COLUMNS), labels and table.find("label")]
        for column in filter(None, columns):
            classes += _new_classes(table.column(str(column)), classes)
        classes = (*known, *sorted(classes[len(known) :]))
    if len(classes) > MAX_CLASSES:
        raise TooLarge(f"{table.origin.name} names over {MAX_CLASSES:,} classes")
    return classes


def _new_classes(column: Column, known: tuple[str, ...]) -> tuple[str, ...]:
    """Of spellings that differ in case alone, the commonest stands for all; `a` is not `A`."""
    counts = np.bincount(column.codes[column.codes != MISSING], minlength=len(column.values))
    index, new = class_index(known), dict[str, str]()
    for code in np.argsort(-counts, kind="stable").tolist():
        name = without_point(column.values[code])
        if counts[code] and find_class(column.values[code], index) == MISSING:
            new.setdefault(fold(name) if len(name) > 1 else name, name)
    return tuple(new.values())


def write_log(log: Log, path: Path) -> None:
    """As CSV, with scores to seven significant digits and subjects as their hashes."""
    columns: dict[str, Iterable[object]] = {}
    if log.time is not None:
        columns["time"] = [None if np.isnan(time) else time for time in log.time.tolist()]
    if log.label is not None:
        columns["label"] = _texts(Column(log.label, log.classes))
    columns["predicted"] = _texts(Column(log.predicted, log.classes))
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


def _texts(column: Column) -> list[str]:
    values = (*column.values, "")
    return [values[code] for code in column.codes.tolist()]
