"""Sums over the trailing windows of streams of predictions, without keeping their rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenhand.monitoring.detection.alert_tracker import EventTime
from evenhand.monitoring.detection.arrays import Floats, Ints, Mask, grown, ranges
from evenhand.monitoring.detection.schedule import STREAM_SPAN, ScanSchedule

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


class PrefixSums:
    """Running totals of many streams at chosen positions, so a window's sums are one subtraction.

    Those positions are the *checkpoints*. Recent ones lie close together, and older ones are
    dropped once no scheduled window can start there. A row of sums holds the count of each
    predicted class, and then the sums of `RowFeatures.values`. Each stream's present total is kept
    at its last possible position.
    """

    def __init__(self, classes: int, values: int, schedule: ScanSchedule) -> None:
        self._schedule = schedule
        self.counts: Ints = np.zeros(0, np.int64)
        """The rows of each stream."""
        self._positions: Ints = np.zeros(0, np.int64)
        self._slots: Ints = np.zeros(0, np.int64)
        """For each checkpoint, its row in the three tables, which are too large to keep sorted."""
        self._classes, self._values = np.zeros((0, classes)), np.zeros((0, values))
        self._event_times = np.zeros((0, 2))

    def now(self, streams: Ints) -> Ints:
        return np.asarray(streams * STREAM_SPAN + self.counts[streams])

    def reset(self, streams: Ints) -> None:
        """Make these streams empty, whether or not they exist."""
        self.counts = grown(self.counts, int(streams.max()) + 1)
        self.counts[streams] = 0
        self._keep(~np.isin(self._positions // STREAM_SPAN, streams))
        slots = self._insert(np.concatenate([streams * STREAM_SPAN, _total_at(streams)]))
        self._classes[slots] = self._values[slots] = self._event_times[slots] = 0

    def add(self, rows: RowFeatures, order: Ints, streams: Ints, sizes: Ints) -> None:
        """Append `rows[order]` to `streams`, which ascend: the first `sizes[0]` to the first."""
        step, width = self._schedule.step, self._classes.shape[1] + 1
        before, first_row = self.now(streams), sizes.cumsum() - sizes
        # Each stream gets its whole blocks of `step` rows, and one more for the remainder.
        blocks = (before + sizes) // step - before // step + 1
        last, total = blocks.cumsum() - 1, int(blocks.sum())
        first = last - blocks + 1
        cell = np.repeat(first * step + before % step - first_row, sizes) + np.arange(len(order))
        cells = cell // step * width + rows.predicted[order] + 1
        classes = np.bincount(cells, minlength=total * width).reshape(total, width)[:, 1:]
        padded = np.zeros((total * step, rows.values.shape[1]), np.float32)
        padded[cell] = rows.values.take(order, axis=0)
        values = np.einsum("brv->bv", padded.reshape(total, step, -1))

        ends = ranges(before // step + 1, before // step + 1 + blocks) * step
        ends[last] = before + sizes
        newest = order[ends - np.repeat(before - first_row, blocks) - 1]
        whole, slots = np.ones(total, np.bool_), np.zeros(total, np.int64)
        whole[last] = False
        slots[whole] = self._insert(ends[whole])
        slots[last] = self._find(_total_at(streams))
        for table, sums in ((self._classes, classes), (self._values, values)):
            running = sums.cumsum(axis=0, dtype=np.float64)
            running += np.repeat(table[slots[last]] - running[first] + sums[first], blocks, axis=0)
            table[slots] = running
        self._event_times[slots] = np.column_stack([rows.number[newest], rows.time[newest]])
        if (new := before % STREAM_SPAN == 0).any():
            oldest = order[first_row[new]]
            begun = np.column_stack([rows.number[oldest], rows.time[oldest]])
            self._event_times[self._find(before[new])] = begun
        self.counts[streams] += sizes

    def prune(self, *, keep: Ints) -> None:
        """Drop the checkpoints at which no later window can start, except those in `keep`."""
        self._keep(self._needed(keep))

    def upto(self, positions: Ints) -> Floats:
        """The sums from a stream's beginning to the first checkpoint at or after each position."""
        slots = self._find(positions)
        return np.hstack([self._classes.take(slots, axis=0), self._values.take(slots, axis=0)])

    def over(self, start: Ints, end: Ints) -> Floats:
        slots = self._find(start), self._find(end)
        return np.hstack([_between(self._classes, *slots), _between(self._values, *slots)])

    def values_over(self, start: Ints, end: Ints) -> Floats:
        """As `over`, but without the classes' counts, of which there may be a thousand."""
        return _between(self._values, self._find(start), self._find(end))

    def classes_over(self, start: Ints, end: Ints) -> Floats:
        """As `over`, but only the classes' counts."""
        return _between(self._classes, self._find(start), self._find(end))

    def totals(self, streams: Ints) -> Floats:
        return self.upto(_total_at(streams))

    def starts(self, now: int) -> Ints:
        """The checkpoints up to `now` that its stream has kept, however its rows were batched."""
        found = self._positions[
            slice(*np.searchsorted(self._positions, [now - now % STREAM_SPAN, now + 1]))
        ]
        return found[self._schedule.may_start_at(found, now + self._schedule.step)]

    def event_times(self, positions: Ints) -> Floats:
        """The model version's row number, and that row's time, at each of these checkpoints."""
        return np.asarray(self._event_times[self._find(positions)])

    def newest(self, streams: Ints) -> Floats:
        """The `event_times` of each stream's last row."""
        return self.event_times(_total_at(streams))

    def spans_within(self, first_rows: Floats, last_rows: Floats) -> tuple[Ints, Ints]:
        """The first stream's longest span within each range of the model version's rows.

        It uses only `starts`, so it is the same however the rows were batched.
        """
        own = slice(int(np.searchsorted(self._positions, STREAM_SPAN - 1)))
        at = np.searchsorted(self._event_times[self._slots[own], 0], last_rows, side="right")
        ends = self._positions[np.maximum(at - 1, 0)]
        begins = ends.copy()
        for end in np.unique(ends).tolist():
            starts, chosen = self.starts(end), ends == end
            at = np.searchsorted(self.event_times(starts)[:, 0], first_rows[chosen])
            begins[chosen] = starts.take(at, mode="clip")
        return begins, ends

    def span(self, start: int, end: int) -> tuple[EventTime, EventTime]:
        began, ended = self.event_times(np.array([start, end])).tolist()
        return EventTime(int(began[0]), began[1]), EventTime(int(ended[0]), ended[1])

    def state(self, *, keep: Ints) -> dict[str, NDArray[Any]]:
        needed = self._needed(keep)
        positions = self._positions[needed]
        return {
            "counts": self.counts.copy(),
            "positions": positions,
            "sums": self.upto(positions),
            "event_times": self.event_times(positions),
        }

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        classes = self._classes.shape[1]
        if state["sums"].shape[1] != classes + self._values.shape[1]:
            raise ValueError("the state is that of another reference")
        self.counts, self._positions = state["counts"].copy(), state["positions"]
        self._slots, self._event_times = (
            np.arange(len(self._positions)),
            state["event_times"].copy(),
        )
        self._classes, self._values = (part.copy() for part in np.hsplit(state["sums"], [classes]))

    def _needed(self, keep: Ints) -> Mask:
        now = self.now(self._positions // STREAM_SPAN)
        needed = self._schedule.may_start_at(self._positions, now)
        return np.asarray(needed | np.isin(self._positions, keep))

    def _keep(self, which: Mask) -> None:
        self._positions, self._slots = self._positions[which], self._slots[which]

    def _find(self, positions: Ints) -> Ints:
        return self._slots[np.searchsorted(self._positions, positions)]

    def _insert(self, positions: Ints) -> Ints:
        """Add checkpoints, and return their slots for the caller to fill."""
        if (needed := len(self._slots) + len(positions)) > len(self._values):
            self._classes, self._values, self._event_times = (
                grown(table, needed * 5 // 4)
                for table in (self._classes, self._values, self._event_times)
            )
        free = np.ones(len(self._values), np.bool_)
        free[self._slots] = False
        slots = np.flatnonzero(free)[: len(positions)]
        merged = np.concatenate([self._positions, positions])
        order = np.argsort(merged, kind="stable")
        self._positions, self._slots = merged[order], np.concatenate([self._slots, slots])[order]
        return slots


def _between(table: Floats, first: Ints, last: Ints) -> Floats:
    sums = table.take(last, axis=0)
    sums -= table.take(first, axis=0)
    return sums


def _total_at(streams: Ints) -> Ints:
    return np.asarray((streams + 1) * STREAM_SPAN - 1)
