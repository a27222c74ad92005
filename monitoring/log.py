"""Predictions as columns: what the monitor, the figures and a reference are all made of."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

MISSING = -1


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
