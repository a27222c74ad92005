"""When the tests look at a stream, and how much of the false-alarm budget each look may spend."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True, slots=True)
class Looks:
    """Windows of a stream, in the order of their ends. One covers the rows `start` to `end`."""

    index: Ints
    """Each one's place among those that were planned together."""
    start: Ints
    end: Ints
    length: Ints
    """As planned. A window at the stream's beginning may be shorter."""
    surprise: Floats
    """Minus the logarithm of the chance of a false alarm that this look is allowed."""
    holding: bool = False
    """The alert is on, so the question is only whether its cause is still there."""

    def __len__(self) -> int:
        return len(self.end)

    def __getitem__(self, which: Mask | Ints | slice) -> Looks:
        columns = (self.index, self.start, self.end, self.length)
        index, start, end, length = (column[which] for column in columns)
        return Looks(index, start, end, length, self.surprise[which], self.holding)

    def shared_by(self, tests: float) -> Looks:
        """With the budget split between this many tests."""
        return replace(self, surprise=self.surprise + np.log(max(tests, 1)))


class Schedule:
    """Windows of 16, 24, 32, 48... rows, each looked at after every quarter or so of its length.

    Looks fall on fixed row counts, so it makes no difference how rows are cut into batches. Every
    length gets an equal share of the budget, and by the union bound false alarms come no oftener
    than once in `rows_per_false_alarm`, however long the stream.
    """

    def __init__(
        self, *, step: int, shortest: int, longest: int, looks: int, rows_per_false_alarm: float
    ) -> None:
        """All but the last are powers of two. A window is looked at `looks` times as it passes."""
        octaves = 2 ** np.arange(shortest.bit_length() - 1, longest.bit_length())
        self.step, self.looks = step, looks
        self.lengths = np.column_stack([octaves, octaves * 3 // 2]).ravel()[:-1]
        self._strides = np.maximum(np.repeat(octaves, 2)[:-1] // looks, step)
        self._begins = np.concatenate([[shortest - 1], self.lengths[:-1]])
        self._surprise = np.log(rows_per_false_alarm * len(self.lengths) / self._strides)

    def between(self, before: int, after: int) -> Looks:
        """The looks that fall due as a stream grows from `before` rows to `after`."""
        ends = np.arange(before // self.step + 1, after // self.step + 1)[:, None] * self.step
        when, which = np.nonzero(((ends & (self._strides - 1)) == 0) & (ends > self._begins))
        end, length = ends[when, 0], self.lengths[which]
        start = np.maximum(end - length, 0)
        return Looks(np.arange(len(end)), start, end, length, self._surprise[which])

    def back_from(self, marks: Ints) -> Looks:
        """Looks out of turn, from the last of these row counts to each of the others."""
        start = marks[marks <= marks[-1] - self.lengths[0]]
        which = np.minimum(np.searchsorted(self.lengths, marks[-1] - start), len(self.lengths) - 1)
        end = np.full(len(start), marks[-1])
        return Looks(np.arange(len(end)), start, end, self.lengths[which], self._surprise[which])

    def needs(self, marks: Ints, count: int) -> Mask:
        """Which of these row counts a later window may start at."""
        reach = np.minimum(2 * self.looks * (marks & -marks), self.lengths[-1])
        return np.asarray(count - marks <= np.where(marks == 0, self.lengths[-1], reach))

    def at_least(self, rows: int) -> int:
        """The shortest window of that many rows, or else the longest."""
        return int(self.lengths.take(np.searchsorted(self.lengths, rows), mode="clip"))


def power_of_two(at_least: float) -> int:
    return 1 << max(int(np.ceil(at_least)) - 1, 0).bit_length()
