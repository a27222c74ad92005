"""Which windows of a stream are tested, and how much of the false-alarm budget each may spend."""

from dataclasses import dataclass, replace

import numpy as np

from evenhand.monitoring.detection.arrays import Floats, Ints, Mask, ranges

STREAM_SPAN = 1 << 40
"""Stream `s` has the *positions* from `s * STREAM_SPAN` on, so one array can serve many streams."""


@dataclass(frozen=True, slots=True)
class ScanWindows:
    """A batch of windows that are due for a test, each with its significance level.

    Each covers one stream from position `start` to `end`. They are in the order of their ends.
    """

    index: Ints
    """Each window's position in the batch as it was scheduled, which a subset keeps."""
    start: Ints
    end: Ints
    length: Ints
    """As scheduled. A window at the stream's beginning may be shorter."""
    neg_log_alpha: Floats
    """−log α, where α is the probability of a false alarm that the window is allowed."""
    firing: bool = False
    """The alert is on, so the test only asks, at a lower threshold, whether its cause persists."""

    def __len__(self) -> int:
        return len(self.end)

    @property
    def stream(self) -> Ints:
        return self.end // STREAM_SPAN

    def __getitem__(self, which: Mask | Ints | slice) -> ScanWindows:
        columns = (self.index, self.start, self.end, self.length)
        index, start, end, length = (column[which] for column in columns)
        return ScanWindows(index, start, end, length, self.neg_log_alpha[which], self.firing)

    def bonferroni(self, tests: float) -> ScanWindows:
        """The same windows, with each α divided between this many tests."""
        return replace(self, neg_log_alpha=self.neg_log_alpha + np.log(max(tests, 1)))


class ScanSchedule:
    """Says when each trailing window of 16, 24, 32, 48... rows is tested, and at what level.

    Tests fall on fixed row counts, so it makes no difference how rows are cut into batches. Every
    length gets an equal share of the budget, and by the union bound false alarms come at most once
    in `rows_per_false_alarm` on average, however long the stream.
    """

    def __init__(
        self, *, step: int, shortest: int, longest: int, overlap: int, rows_per_false_alarm: float
    ) -> None:
        """A window slides by about 1 / `overlap` of its length, and by at least `step` rows.

        All arguments but the last are powers of two.
        """
        octaves = 2 ** np.arange(shortest.bit_length() - 1, longest.bit_length())
        self.step, self._overlap = step, overlap
        self._lengths = np.column_stack([octaves, octaves * 3 // 2]).ravel()[:-1]
        self._strides = np.maximum(np.repeat(octaves, 2)[:-1] // overlap, step)
        self._used_after = np.concatenate([[shortest - 1], self._lengths[:-1]])
        self._neg_log_alpha = np.log(rows_per_false_alarm * len(self._lengths) / self._strides)

    def between(self, before: Ints | int, after: Ints | int) -> ScanWindows:
        """The windows that fall due as each stream grows from position `before` to `after`."""
        if isinstance(before, int) and before // self.step == after // self.step:
            none = np.zeros(0, np.int64)
            return ScanWindows(none, none, none, none, np.zeros(0))
        ends = ranges(before // self.step + 1, after // self.step + 1)[:, None] * self.step
        rows = ends % STREAM_SPAN
        when, which = np.nonzero(((rows & (self._strides - 1)) == 0) & (rows > self._used_after))
        end, length = ends[when, 0], self._lengths[which]
        start = end - np.minimum(length, rows[when, 0])
        return ScanWindows(np.arange(len(end)), start, end, length, self._neg_log_alpha[which])

    def ending_at_last(self, checkpoints: Ints) -> ScanWindows:
        """Unscheduled windows, from each of these row counts to the last of them."""
        last, lengths = checkpoints[-1], self._lengths
        start = checkpoints[checkpoints <= last - lengths[0]]
        which = np.minimum(np.searchsorted(lengths, last - start), len(lengths) - 1)
        end, neg_log_alpha = np.full(len(start), last), self._neg_log_alpha[which]
        return ScanWindows(np.arange(len(end)), start, end, lengths[which], neg_log_alpha)

    def may_start_at(self, checkpoints: Ints, now: Ints | int) -> Mask:
        """At which of these positions a window that ends after position `now` may start."""
        longest, rows = self._lengths[-1], checkpoints % STREAM_SPAN
        reach = np.minimum(2 * self._overlap * (rows & -rows), longest)
        return np.asarray(now - checkpoints <= np.where(rows == 0, longest, reach))

    def nearest(self, start: Ints, end: Ints) -> tuple[Ints, Ints]:
        """The spans, each begun a little later so that it starts where a window still may."""
        length = np.clip(end - start, 1, self._lengths[-1] // 2)
        grain = np.maximum(2 ** np.ceil(np.log2(length / self._overlap)), self.step).astype(
            np.int64
        )
        return np.minimum(-((length - end) // grain) * grain, end), end

    def length_covering(self, rows: int) -> int:
        """The shortest scheduled length of at least that many rows, or else the longest."""
        return int(self._lengths.take(np.searchsorted(self._lengths, rows), mode="clip"))


def power_of_two(at_least: float) -> int:
    return 1 << max(int(np.ceil(at_least)) - 1, 0).bit_length()
