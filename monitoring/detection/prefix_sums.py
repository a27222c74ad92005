"""Sums over the trailing windows of a stream of predictions, without keeping its rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evenhand.monitoring.detection.alert_tracker import EventTime
from evenhand.monitoring.detection.arrays import Floats, Ints, Mask
from evenhand.monitoring.detection.schedule import ScanSchedule

UNUSABLE, SCORED, CONFIDENCE, FIRST_RESIDUAL = range(4)
RESIDUALS = slice(FIRST_RESIDUAL, None)


@dataclass(frozen=True, slots=True)
class RowFeatures:
    """A batch of predictions, reduced to the numbers that the tests add up."""

    predicted: NDArray[np.int32]
    values: NDArray[np.float32]
    """Columns `UNUSABLE`, `SCORED`, `CONFIDENCE` and `RESIDUALS`."""
    number: Ints
    """Each row's number among all of the model version's rows."""
    time: Floats

    def __len__(self) -> int:
        return len(self.predicted)

    def __getitem__(self, which: Mask | Ints | slice) -> RowFeatures:
        return RowFeatures(
            self.predicted[which], self.values[which], self.number[which], self.time[which]
        )


class PrefixSumsState(NamedTuple):
    """The saved form of a `PrefixSums`."""

    rows: int
    checkpoints: Ints
    totals: Floats
    event_times: Floats


class PrefixSums:
    """A stream's running totals at chosen row counts, so that a window's sums are one subtraction.

    Those row counts are the *checkpoints*. Recent ones lie close together, and older ones are
    dropped once no scheduled window can start there. A row of sums holds the count of each
    predicted class, and then the sums of `RowFeatures.values`.
    """

    def __init__(self, classes: int, values: int, schedule: ScanSchedule) -> None:
        self._classes, self._schedule = classes, schedule
        self.count = 0
        self.checkpoints: Ints = np.zeros(1, np.int64)
        self._totals = np.zeros((2, classes + values))
        """At each checkpoint, and lastly at `count`."""
        self._event_times = np.zeros((2, 2))
        """The row number and time at the same places."""

    @property
    def total(self) -> Floats:
        """The sums of the whole stream."""
        return np.asarray(self._totals[-1])

    @property
    def last_checkpoint_row(self) -> int:
        return int(self._event_times[-2, 0])

    def add(self, rows: RowFeatures) -> None:
        self.prune()
        if not self.count:
            self._event_times[0] = rows.number[0], rows.time[0]
        step, width = self._schedule.step, self._classes + 1
        new = np.arange(self.count // step + 1, (self.count + len(rows)) // step + 1) * step
        last_rows = np.append(new - self.count, len(rows)) - 1
        block = (np.arange(len(rows)) + self.count % step) // step
        counts = np.bincount(block * width + rows.predicted + 1, minlength=len(last_rows) * width)
        padded = np.zeros((len(last_rows) * step, rows.values.shape[1]), np.float32)
        padded[self.count % step :][: len(rows)] = rows.values
        values = np.einsum("brv->bv", padded.reshape(len(last_rows), step, -1))
        sums = np.hstack([counts.reshape(-1, width)[:, 1:], values], dtype=np.float64)
        sums[0] += self._totals[-1]
        event_times = np.column_stack([rows.number[last_rows], rows.time[last_rows]])
        self._totals = np.vstack([self._totals[:-1], sums.cumsum(axis=0)])
        self._event_times = np.vstack([self._event_times[:-1], event_times])
        self.checkpoints = np.append(self.checkpoints, new)
        self.count += len(rows)

    def prune(self) -> None:
        """Drop the checkpoints at which no later window can start."""
        _, self.checkpoints, self._totals, self._event_times = self.state()

    def upto(self, positions: Ints | int) -> Floats:
        """The sums from the stream's beginning to the first checkpoint at or after each."""
        return np.asarray(self._totals.take(np.searchsorted(self.checkpoints, positions), axis=0))

    def over(self, start: Ints, end: Ints) -> Floats:
        return self.upto(end) - self.upto(start)

    def values_over(self, start: Ints, end: Ints) -> Floats:
        """As `over`, but without the classes' counts, of which there may be a thousand."""
        values = np.ascontiguousarray(self._totals[:, self._classes :])
        first, last = (np.searchsorted(self.checkpoints, at) for at in (start, end))
        return np.asarray(values.take(last, axis=0) - values.take(first, axis=0))

    def latest(self, rows: int, *, earliest_start: int = 0) -> Floats:
        """The sums of up to this many of the newest rows."""
        return self.total - self.upto(max(self.count - rows, earliest_start))

    def row_numbers(self, positions: Ints) -> Floats:
        """The model version's row number at each of these checkpoints."""
        return np.asarray(self._event_times[np.searchsorted(self.checkpoints, positions), 0])

    def span(self, start: int, end: int) -> tuple[EventTime, EventTime]:
        began, ended = self._event_times[np.searchsorted(self.checkpoints, [start, end])].tolist()
        return EventTime(int(began[0]), began[1]), EventTime(int(ended[0]), ended[1])

    def state(self) -> PrefixSumsState:
        """A copy, with only the checkpoints at which a later window can start."""
        needed = self._schedule.may_start_at(self.checkpoints, self.count)
        kept = np.append(needed, True)
        return PrefixSumsState(
            self.count, self.checkpoints[needed], self._totals[kept], self._event_times[kept]
        )

    def restore(self, state: PrefixSumsState) -> None:
        if state.totals.shape[1] != self._totals.shape[1]:
            raise ValueError("the state is that of another reference")
        self.count, self.checkpoints, self._totals, self._event_times = state
