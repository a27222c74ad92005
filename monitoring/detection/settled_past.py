"""Which part of a stream's own history serves as its baseline."""

from collections.abc import Callable

import numpy as np

from evenhand.monitoring.detection.arrays import Floats, Ints, grown
from evenhand.monitoring.detection.schedule import STREAM_SPAN

NEW_STRENGTH = 0.3
"""A fault that is already proved counts as new at this strength against the past."""
MIN_KEPT_SHARE = 1 / 8
"""A past that a fault cut shorter than this share of its full length starts again afterwards."""


class SettledPast:
    """For each stream, the span of positions that counts as its healthy past.

    The span is the stream's first `rows` rows, and stops at the onset of a fault. It never moves
    forward with the traffic, so it absorbs neither a fault nor a slow slide.
    """

    def __init__(self, rows: int) -> None:
        self._rows = rows
        self.spans: Ints = np.zeros((0, 2), np.int64)

    def start_at(self, positions: Ints) -> None:
        streams = positions // STREAM_SPAN
        self.spans = grown(self.spans, int(streams.max(initial=-1)) + 1)
        self.spans[streams] = positions[:, None] + [0, self._rows]

    def before(self, positions: Ints) -> tuple[Ints, Ints]:
        """The start and end of the past that lies before each position."""
        start, end = self.spans[positions // STREAM_SPAN].T
        return start, np.clip(positions, start, end)

    def sums(self, over: Callable[[Ints, Ints], Floats], positions: Ints) -> Floats:
        """`over` the past before each position. Neighbours mostly share it, and it is read once."""
        start, end = self.before(positions)
        changes = np.diff(end, prepend=-1) != 0
        return np.asarray(over(start[changes], end[changes]).take(changes.cumsum() - 1, axis=0))

    def stop_at(self, onset: int) -> None:
        span = self.spans[onset // STREAM_SPAN]
        span[1] = np.clip(onset, *span)

    def resume_at(self, recovery: int) -> None:
        if not self.is_settled_by(recovery):
            self.start_at(np.array([recovery]))

    def is_settled_by(self, position: int) -> bool:
        """Whether enough of the past lies before this position to be worth keeping."""
        start, end = self.spans[position // STREAM_SPAN]
        return bool(min(end, position) - start >= MIN_KEPT_SHARE * self._rows)

    def move_to(self, start: int, end: int) -> None:
        self.spans[start // STREAM_SPAN] = start, end
