"""Predictions as columns: what the monitor, the figures and a reference are all made of."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

MISSING = -1
UNKNOWN = "unknown"
"""The group of a row that names none."""


@dataclass(frozen=True, slots=True)
class Column:
    """Text with few distinct values, as codes into `values`. An empty cell is `MISSING`."""

    codes: NDArray[np.int32]
    values: tuple[str, ...]

    @classmethod
    def of(cls, cells: Iterable[str | None]) -> Self:
        index: dict[str, int] = {}
        codes = [index.setdefault(cell, len(index)) if cell else MISSING for cell in cells]
        return cls(np.array(codes, np.int32), tuple(index))

    def recode(self, index: dict[str, int]) -> NDArray[np.int32]:
        """The codes under another numbering, which grows by the values that it lacks."""
        numbers = [index.setdefault(value, len(index)) for value in self.values]
        return np.array([*numbers, MISSING], np.int32)[self.codes]


@dataclass(frozen=True, slots=True)
class Log:
    """Rows of one model version, in the order in which they were predicted."""

    classes: tuple[str, ...]
    predicted: NDArray[np.int32]
    """An index into `classes`; `MISSING` for an input that was refused or had no face."""
    scores: NDArray[np.float32] | None = None
    """Rows by classes, each row summing to 1."""
    label: NDArray[np.int32] | None = None
    """The true class; `MISSING` where it is not known."""
    groups: Mapping[str, Column] = field(default_factory=dict)
    """By attribute."""
    subject: NDArray[np.uint64] | None = None
    """A hash of the subject; 0 where there is none."""
    time: NDArray[np.float64] | None = None
    """Seconds since the epoch."""
    usable: NDArray[np.bool_] | None = None
    """False for a blank, silent, faceless or refused input."""

    def __len__(self) -> int:
        return len(self.predicted)

    def __getitem__(self, rows: slice | NDArray[np.intp] | NDArray[np.bool_]) -> "Log":
        return Log(
            classes=self.classes,
            predicted=self.predicted[rows],
            scores=None if self.scores is None else self.scores[rows],
            label=None if self.label is None else self.label[rows],
            groups={name: Column(c.codes[rows], c.values) for name, c in self.groups.items()},
            subject=None if self.subject is None else self.subject[rows],
            time=None if self.time is None else self.time[rows],
            usable=None if self.usable is None else self.usable[rows],
        )

    def labelled(self) -> "Log":
        """The rows that have both a prediction and a label."""
        if self.label is None:
            return self[:0]
        return self[(self.label != MISSING) & (self.predicted != MISSING)]


def concatenate(logs: Sequence[Log]) -> Log:
    """One log from several of the same classes. A column that some lack is empty in their rows."""

    def joined(name: str, empty: object) -> Any:
        parts = [getattr(log, name) for log in logs]
        given = next((part for part in parts if part is not None), None)
        if given is None:
            return None
        return np.concatenate(
            [
                np.full((len(log), *given.shape[1:]), empty, given.dtype) if part is None else part
                for log, part in zip(logs, parts, strict=True)
            ]
        )

    def group(attribute: str) -> Column:
        index: dict[str, int] = {}
        columns = [log.groups.get(attribute) or Column.of([None] * len(log)) for log in logs]
        return Column(np.concatenate([column.recode(index) for column in columns]), tuple(index))

    attributes = dict.fromkeys(attribute for log in logs for attribute in log.groups)
    return Log(
        classes=logs[0].classes,
        predicted=joined("predicted", MISSING),
        scores=joined("scores", np.nan),
        label=joined("label", MISSING),
        groups={attribute: group(attribute) for attribute in attributes},
        subject=joined("subject", 0),
        time=joined("time", np.nan),
        usable=joined("usable", True),
    )
