"""Sums over the trailing windows of a stream of predictions, without keeping its rows."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from evenhand.monitoring.detection.latch import Stamp
from evenhand.monitoring.detection.looks import Floats, Ints, Mask, Schedule

UNUSABLE, SCORED, CONFIDENCE = range(3)
RESIDUALS = slice(3, None)


@dataclass(frozen=True, slots=True)
class Rows:
    """Predictions, reduced to what the tests add up."""

    predicted: NDArray[np.int32]
    values: NDArray[np.float32]
    """Columns `UNUSABLE`, `SCORED`, `CONFIDENCE` and `RESIDUALS`."""
    number: Ints
    time: Floats

    def __len__(self) -> int:
        return len(self.predicted)

    def __getitem__(self, which: Mask | Ints | slice) -> Rows:
        return Rows(self.predicted[which], self.values[which], self.number[which], self.time[which])


class Windows:
    """Totals since the stream began, at some row counts: closely spaced lately, thinly before.

    A window's sums are the difference of two such marks. A row of sums is the count of each class
    and then the `Rows.values`.
    """

    def __init__(self, classes: int, values: int, schedule: Schedule) -> None:
        self.classes, self.count = classes, 0
        self._schedule = schedule
        self.marks: Ints = np.zeros(1, np.int64)
        self.totals = np.zeros((2, classes + values))
        """At each mark, and lastly at `count`."""
        self.stamps = np.zeros((2, 2))

    def add(self, rows: Rows) -> None:
        self.thin()
        if not self.count:
            self.stamps[0] = rows.number[0], rows.time[0]
        step, width = self._schedule.step, self.classes + 1
        new = np.arange(self.count // step + 1, (self.count + len(rows)) // step + 1) * step
        last_rows = np.append(new - self.count, len(rows)) - 1
        block = (np.arange(len(rows)) + self.count % step) // step
        counts = np.bincount(block * width + rows.predicted + 1, minlength=len(last_rows) * width)
        padded = np.zeros((len(last_rows) * step, rows.values.shape[1]), np.float32)
        padded[self.count % step :][: len(rows)] = rows.values
        values = np.einsum("brv->bv", padded.reshape(len(last_rows), step, -1))
        sums = np.hstack([counts.reshape(-1, width)[:, 1:], values], dtype=np.float64)
        sums[0] += self.totals[-1]
        stamps = np.column_stack([rows.number[last_rows], rows.time[last_rows]])
        self.totals = np.vstack([self.totals[:-1], sums.cumsum(axis=0)])
        self.stamps = np.vstack([self.stamps[:-1], stamps])
        self.marks = np.append(self.marks, new)
        self.count += len(rows)

    def thin(self) -> None:
        kept = self._schedule.needs(self.marks, self.count)
        self.marks, kept = self.marks[kept], np.append(kept, True)
        self.totals, self.stamps = self.totals[kept], self.stamps[kept]

    def upto(self, positions: Ints | int) -> Floats:
        return np.asarray(self.totals.take(np.searchsorted(self.marks, positions), axis=0))

    def over(self, start: Ints, end: Ints) -> Floats:
        return self.upto(end) - self.upto(start)

    def values_over(self, start: Ints, end: Ints) -> Floats:
        """Without the classes' counts, of which there may be a thousand."""
        values = np.ascontiguousarray(self.totals[:, self.classes :])
        first, last = np.searchsorted(self.marks, start), np.searchsorted(self.marks, end)
        return np.asarray(values.take(last, axis=0) - values.take(first, axis=0))

    def latest(self, rows: int, *, floor: int = 0) -> Floats:
        """The sums of up to this many of the newest rows."""
        return np.asarray(self.totals[-1] - self.upto(max(self.count - rows, floor)))

    def span(self, start: int, end: int) -> tuple[Stamp, Stamp]:
        began, ended = self.stamps[np.searchsorted(self.marks, [start, end])].tolist()
        return Stamp(int(began[0]), began[1]), Stamp(int(ended[0]), ended[1])
