"""The class shares that a stream last had while the model was healthy."""

import numpy as np

from evenhand.monitoring.detection.arrays import Floats, Ints, Mask, ranges
from evenhand.monitoring.detection.context import DetectorContext
from evenhand.monitoring.detection.loss import USUAL_DISTANCE
from evenhand.monitoring.detection.prefix_sums import PrefixSums
from evenhand.monitoring.detection.proportions import shares_of
from evenhand.monitoring.detection.schedule import STREAM_SPAN

BLOCK_ROWS = 1_024


class SettledCrowd:
    """For each stream, the class counts of its latest block of rows that label shift explains.

    A loss is measured from these, so a crowd that came or went earlier is not taken for a part of
    a later fault. A block counts once the next one fits too, so none holds the start of a fault.
    """

    def __init__(self, context: DetectorContext, sums: PrefixSums) -> None:
        self._context, self._sums = context, sums
        self._classes = len(context.reference.classes)
        self._rows = max(BLOCK_ROWS, context.coarse.step)
        self.positions: Ints = np.zeros(0, np.int64)
        """From where each row of `counts` holds, in ascending order."""
        self.counts: Floats = np.zeros((0, self._classes))

    def advance(self, before: Ints, after: Ints) -> None:
        """Judge the blocks that ended as each stream grew from position `before` to `after`."""
        ends = ranges(before // self._rows + 1, after // self._rows + 1) * self._rows
        if not len(ends := ends[ends % STREAM_SPAN >= 2 * self._rows]):
            return
        middles = ends - self._rows
        earlier, later = (self._sums.over(end - self._rows, end) for end in (middles, ends))
        fit = self._fits(earlier) & self._fits(later)
        positions = np.concatenate([self.positions, ends[fit]])
        order = np.argsort(positions)
        self.positions = positions[order]
        self.counts = np.vstack([self.counts, earlier[fit, : self._classes]])[order]

    def at(self, positions: Ints, *, since: Ints | None = None) -> Floats:
        """The counts in force at each position; zeros if there are none from `since` on."""
        counts = np.zeros((len(positions), self._classes))
        if len(self.positions):
            latest = np.searchsorted(self.positions, positions, side="right") - 1
            first = positions - positions % STREAM_SPAN if since is None else since
            known = (latest >= 0) & (self.positions[latest] - 2 * self._rows >= first)
            counts[known] = self.counts[latest[known]]
        return counts

    def prune(self) -> None:
        """Keep only each stream's latest counts."""
        self._keep(np.diff(self.positions // STREAM_SPAN, append=-1) != 0)

    def reset(self, streams: Ints) -> None:
        self._keep(~np.isin(self.positions // STREAM_SPAN, streams))

    def _keep(self, which: Mask) -> None:
        self.positions, self.counts = self.positions[which], self.counts[which]

    def _fits(self, sums: Floats) -> Mask:
        label_shift, tolerances = self._context.label_shift, self._context.tolerances
        misfit = label_shift.measure(sums)
        # A collapse can look like a crowd of one class.
        top = shares_of(sums[:, : self._classes])[0].max(axis=1)
        return np.asarray(
            misfit.scored
            & (misfit.at_least == 0)
            & (misfit.distance < USUAL_DISTANCE)
            & (top < tolerances.takeover - tolerances.crowding)
        )
