"""The test behind `PredictionCollapse`: whether predictions have piled onto a few classes."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from evenhand.core.schemas.alerts import AlertCause
from evenhand.monitoring.detection.alert_tracker import MIN_WINDOW, Explanation, ScanResult
from evenhand.monitoring.detection.arrays import Floats, Mask
from evenhand.monitoring.detection.concentration import (
    REFERENCE_LABELS,
    Overprediction,
    classes_take,
    more_concentrated,
    top_classes,
    top_shares,
)
from evenhand.monitoring.detection.context import DetectorContext
from evenhand.monitoring.detection.loss import crowd_shares
from evenhand.monitoring.detection.proportions import EXACT_ROWS, class_subsets, exceeds, shares_of
from evenhand.monitoring.detection.schedule import ScanWindows
from evenhand.monitoring.detection.settled_crowd import SettledCrowd

MIN_DISTANCE_RATIO = 1.5
"""A stream that never fitted the reference must fit this much worse before a rise counts."""
MAX_OVERPREDICTION_WINDOW = 512
"""A longer window would not show that an overprediction is still going on."""
TAKEOVER_REMAINDER = 1 / 3
"""A class that usually dominates takes over when the others keep just this part of their share."""


class CollapseRuleResult(NamedTuple):
    """What one of `CollapseTest`'s three rules found in each of a batch of windows."""

    strength: Floats
    classes: Callable[[int], list[int]]
    """The classes that a window's predictions have piled onto."""
    comparison: Callable[[int], str]
    """The clause that says what share was to be expected of them."""
    cause: AlertCause | None = None
    """None leaves it to the stream's past."""


type HealthyPast = Callable[[ScanWindows], Floats]
"""For each window, the sums of the stream's healthy traffic before it."""
type LabelVeto = Callable[[ScanWindows, list[int], Floats], Mask]
"""For each of a stream's windows, whether the labels known by then give classes this share."""


class CollapseTest:
    """Tests whether predictions have collapsed onto a few classes, by any of three rules.

    The rules are a takeover by one class, a rise over the stream's own past, and an overprediction
    that labels have shown. Labels veto each if the true classes really are that concentrated.
    """

    def __init__(self, context: DetectorContext, crowd: SettledCrowd) -> None:
        self._crowd = crowd
        self._classes, self._tolerances = context.reference.classes, context.tolerances
        self._label_shift, self._loss = context.label_shift, context.loss

    def test(
        self,
        windows: ScanWindows,
        sums: Floats,
        usual_shares: Floats,
        healthy_past: HealthyPast,
        overpredictions: Sequence[Overprediction],
        label_veto: LabelVeto,
    ) -> ScanResult:
        """`usual_shares` has each class's largest healthy share, by stream."""
        shares, rows = shares_of(sums[:, : len(self._classes)])
        rules = [
            self._takeover(windows, shares, rows, usual_shares),
            self._rise(windows, sums, healthy_past),
            *(self._overprediction(windows, shares, rows, known) for known in overpredictions),
        ]
        for rule in rules:
            for classes, which in _significant_by_classes(rule, windows):
                min_share = shares[which][:, classes].sum(axis=1) - self._tolerances.crowding
                rule.strength[which] *= ~label_veto(windows[np.array(which)], classes, min_share)

        def explain(at: int) -> Explanation:
            rule = next(rule for rule in rules if rule.strength[at] >= 1)
            classes = rule.classes(at)
            past, past_rows = shares_of(healthy_past(windows[at : at + 1])[0, : len(self._classes)])
            rise = (shares[at] - past)[classes].sum()
            is_new = past_rows[0] >= MIN_WINDOW and rise > self._tolerances.crowding / 2
            return Explanation(
                f"{classes_take(self._classes, classes)} {shares[at, classes].sum():.0%} of the"
                f" predictions (the last {rows[at, 0]:,.0f}), {rule.comparison(at)}.",
                rule.cause or ("inputs" if is_new else "unknown"),
                self._classes[classes[0]] if len(classes) == 1 else None,
            )

        return ScanResult(np.stack([rule.strength for rule in rules]).max(axis=0), explain)

    def _takeover(
        self, windows: ScanWindows, shares: Floats, rows: Floats, usual_shares: Floats
    ) -> CollapseRuleResult:
        """One class has nearly all the predictions."""
        top = shares.argmax(axis=1)
        share, usual = shares[np.arange(len(top)), top], usual_shares[windows.stream, top]
        limit = np.maximum(self._tolerances.takeover, 1 - (1 - usual) * TAKEOVER_REMAINDER)
        if windows.firing:
            strength = 1.0 * (share > limit - (1 - limit) / 2)
        else:
            # Healthy shares lie far below the limit, so it is tested as a lower share plus a
            # tolerance, at the laxer level that `exceeds` allows there.
            margin = 1 - limit
            strength = exceeds(windows, (share, rows[:, 0]), (limit - margin, EXACT_ROWS), margin)
        return CollapseRuleResult(
            strength,
            lambda at: [int(top[at])],
            lambda at: f"against at most {usual[at]:.0%} in the reference",
        )

    def _rise(
        self, windows: ScanWindows, sums: Floats, healthy_past: HealthyPast
    ) -> CollapseRuleResult:
        """No label shift explains the outputs, and they have grown more concentrated, at a cost."""
        size, label_shift = len(self._classes), self._label_shift
        strength = np.zeros(len(windows))
        subset, before = np.zeros(len(windows), np.int64), np.zeros(len(windows))
        if len(unfit := np.flatnonzero(label_shift.test(windows, sums) >= 1)):
            past = healthy_past(windows[unfit])
            now, rows = shares_of(sums[unfit, :size])
            then, past_rows = shares_of(past[:, :size])
            crowd = self._crowd.at(windows.end[unfit])
            lately = crowd_shares(crowd, then, 1 / np.maximum(past_rows[:, 0], 1))
            past_top = np.maximum(top_shares(then), top_shares(lately))
            rise = more_concentrated(
                windows[unfit],
                (top_shares(now), rows),
                (past_top, past_rows),
                self._tolerances.crowding,
                log_comparisons=class_subsets(size)[1],
            )
            subset[unfit] = rise.argmax(axis=1)
            before[unfit] = past_top[np.arange(len(unfit)), subset[unfit]]
            if (risen := rise.max(axis=1) >= 1).any():
                both = unfit[risen]
                beyond = MIN_DISTANCE_RATIO * np.sqrt(label_shift.measure(past[risen]).squares)
                worse = label_shift.test(windows[both], sums[both], beyond=beyond) >= 1
                found = self._loss.estimate(
                    sums[both],
                    label_shift.measure(sums[both]),
                    past[risen],
                    crowd=crowd[risen],
                )
                costly = windows.firing | (found.loss > self._tolerances.accuracy_drop)
                strength[both] = worse * costly * rise[risen].max(axis=1)

        def classes(at: int) -> list[int]:
            return top_classes(sums[at, :size], int(subset[at]))

        def comparison(at: int) -> str:
            count = len(classes(at))
            return (
                f"where the top {'class' if count == 1 else count} used to take {before[at]:.0%},"
                " and the outputs fit no mix of true classes"
            )

        return CollapseRuleResult(strength, classes, comparison)

    def _overprediction(
        self, windows: ScanWindows, shares: Floats, rows: Floats, known: Overprediction
    ) -> CollapseRuleResult:
        """Labels, which may be old, have shown an overprediction, and the traffic still has it."""
        sample = shares[:, known.classes].sum(axis=1), rows[:, 0]
        allowed = known.true_share + known.usual_excess, EXACT_ROWS
        strength = more_concentrated(windows, sample, allowed, self._tolerances.crowding)
        strength *= windows.firing | (windows.length <= MAX_OVERPREDICTION_WINDOW)
        return CollapseRuleResult(
            strength,
            lambda _: known.classes,
            lambda _: f"where {known.source} allow {known.true_share:.0%}",
            "model" if known.source == REFERENCE_LABELS else None,
        )


def _significant_by_classes(
    rule: CollapseRuleResult, windows: ScanWindows
) -> Iterator[tuple[list[int], list[int]]]:
    """Each set of classes that the rule found in a stream, with the windows in which it did."""
    found: dict[tuple[int, ...], list[int]] = {}
    streams = windows.stream
    for at in np.flatnonzero(rule.strength >= 1).tolist():
        found.setdefault((streams[at], *rule.classes(at)), []).append(at)
    return ((list(classes), which) for (_, *classes), which in found.items())
