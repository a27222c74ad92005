"""The four-fifths rule as a sequential test, which needs no labels.

A group's selection rate is the share of its predictions that are of the favourable class. A rate
under four fifths of the most favoured group's is taken as evidence of adverse impact (Uniform
Guidelines on Employee Selection Procedures, 1978).
"""

from collections.abc import Callable, Iterator

import numpy as np

from evenhand.core.categorical import MISSING
from evenhand.core.group_registry import Admission, GroupRegistry
from evenhand.core.prediction_log import PredictionLog
from evenhand.core.tolerances import Tolerances
from evenhand.monitoring.detection.alert_tracker import (
    EventTime,
    Explanation,
    ScanResult,
    Transition,
)
from evenhand.monitoring.detection.arrays import Floats, Ints
from evenhand.monitoring.detection.group_comparison import GroupComparison
from evenhand.monitoring.detection.group_splits import GroupSplit
from evenhand.monitoring.detection.proportions import exceeds
from evenhand.monitoring.detection.row_history import RowHistory
from evenhand.monitoring.detection.schedule import ScanWindows
from evenhand.monitoring.detection.wording import share_text

type SelectionRates = tuple[Floats, Floats]
"""Rates, and the rows that they are of."""

FAVOURED_ERRORS = 3.0
"""The most favoured group is chosen by its rate less this many standard errors."""


class SelectionRateDetector(GroupComparison):
    """Raises `SelectionRateGap` for a group that seldom gets the favourable class.

    The group is compared with the most favoured one. It is also compared with all the others
    together, whose rate cannot be higher than that one's, and is known sooner where groups
    are small.
    """

    def __init__(
        self,
        classes: tuple[str, ...],
        favourable: str | None,
        groups: GroupRegistry,
        tolerances: Tolerances,
    ) -> None:
        """Without a `favourable` class it keeps no rows."""
        self.history = RowHistory(groups)
        super().__init__("SelectionRateGap", self.history, groups, tolerances, strata=1)
        self.favourable = favourable
        self._code = MISSING if favourable is None else classes.index(favourable)

    def observe(self, log: PredictionLog, numbers: Ints, times: Floats) -> Iterator[Transition]:
        if self.favourable and log.groups and (answered := log.predicted != MISSING).any():
            before = self.history.count
            rows = PredictionLog(log.classes, log.predicted, groups=log.groups, time=log.time)
            self.history.add(rows[answered], numbers[answered], times[answered])
            yield from self.advance(before)

    def release(self, admission: Admission, now: EventTime) -> Iterator[Transition]:
        self.history.release(admission)
        return super().release(admission, now)

    def start_afresh(self, now: EventTime, *, after: float) -> Iterator[Transition]:
        """Forget the rows after this time, and end the alerts that they raised."""
        self.history.drop_after(after)
        for tracker in self.trackers.values():
            if tracker.began_after(after):
                yield from tracker.clear(now, self.history.count)

    def _events(self, rows: slice) -> Ints:
        return np.asarray(self.history.codes("predicted", rows) == self._code, np.int64)

    def _screen(
        self, split: GroupSplit, counts: Floats, windows: ScanWindows
    ) -> tuple[Floats, Callable[[int, ScanWindows], ScanResult]]:
        own, rivals, favoured = _rates(split, counts)

        def test(code: int, some: ScanWindows) -> ScanResult:
            at = some.index, code
            rates = [(rate[at], rows[at]) for rate, rows in (own, *rivals)]
            return self._test(split, code, some, rates, favoured[some.index])

        return self._strength(split, windows, own, rivals).max(axis=0), test

    def _strength(
        self,
        split: GroupSplit,
        windows: ScanWindows,
        own: SelectionRates,
        rivals: list[SelectionRates],
    ) -> Floats:
        """Against each rival. A crossing must trail both of its sides."""
        ratio = 1 / self._tolerances.impact_ratio
        # Any group could have been the most favoured.
        choices = [1, 1 if split.is_crossing else len(split) - 1]
        strength = np.stack(
            [
                exceeds(windows.bonferroni(among), rival, own, ratio=ratio)
                for rival, among in zip(rivals, choices, strict=True)
            ]
        )
        return strength.min(axis=0, keepdims=True) if split.is_crossing else strength

    def _test(
        self,
        split: GroupSplit,
        code: int,
        windows: ScanWindows,
        rates: list[SelectionRates],
        favoured: Ints,
    ) -> ScanResult:
        """`rates` are the group's own, and then its rivals'."""
        (rate, rows), *rivals = rates
        strength = self._strength(split, windows, (rate, rows), rivals)

        def explain(at: int) -> Explanation:
            named = {side: split.others_name(code, side) for side in range(len(split.parts))}
            if not split.is_crossing and rivals[1][0][at] >= rivals[0][0][at]:
                named = {1: split.names()[favoured[at]]}
            others = " and ".join(
                f"{share_text(rivals[side][0][at])} for {name}" for side, name in named.items()
            )
            ratio = rate[at] / max(rivals[side][0][at] for side in named)
            return Explanation(
                f"the selection rate for {self.favourable} is {share_text(rate[at])} (of its last"
                f" {rows[at]:,.0f} predictions), against {others}: an impact ratio of"
                f" {np.floor(100 * ratio) / 100:.2f}, under {self._tolerances.impact_ratio:g}.",
                "unknown",
                self.favourable,
            )

        # No short window ends the alert, as it may hold too few rows of the most favoured group.
        return ScanResult(strength.max(axis=0), explain)


def _rates(split: GroupSplit, counts: Floats) -> tuple[SelectionRates, list[SelectionRates], Ints]:
    """By window and group, its rates and its two rivals'; and each window's most favoured group.

    Rows that name no group are left out, as the rule is about groups of people.
    """
    named = np.array([bool(name) for name in split.names()])
    named[0] = False
    counts = counts[:, :, 0] * named[:, None]

    def of(counts: Floats) -> SelectionRates:
        rows = counts[..., 0] + counts[..., 1]
        return counts[..., 1] / np.maximum(rows, 1), rows

    rate, rows = own = of(counts)
    error = np.sqrt((rate * (1 - rate) + 1 / (rows + 1)) / (rows + 1e-9))
    favoured = (rate - FAVOURED_ERRORS * error).argmax(axis=1)
    if split.is_crossing:
        second = split.others(counts, 1)
    else:
        second = np.broadcast_to(counts[np.arange(len(counts)), favoured][:, None], counts.shape)
    return own, [of(split.others(counts, 0)), of(second)], favoured
