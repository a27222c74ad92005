"""The detectors that need no labels, for all of a model's predictions or for one group's."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from evenhand.core.groups import GroupRegistry
from evenhand.core.prediction_log import PredictionLog
from evenhand.core.schemas.alerts import AlertCause, AlertName
from evenhand.core.tolerances import Tolerances
from evenhand.monitoring.detection.alert_tracker import (
    AlertTracker,
    Explanation,
    ScanResult,
    Transition,
    WindowTest,
)
from evenhand.monitoring.detection.arrays import Floats, Mask
from evenhand.monitoring.detection.collapse import CollapseTest
from evenhand.monitoring.detection.concentration import Overprediction, classes_take, top_classes
from evenhand.monitoring.detection.label_history import LabelHistory
from evenhand.monitoring.detection.label_shift import LabelShiftFit
from evenhand.monitoring.detection.prefix_sums import (
    CONFIDENCE,
    FIRST_RESIDUAL,
    SCORED,
    UNUSABLE,
    PrefixSums,
    PrefixSumsState,
    RowFeatures,
)
from evenhand.monitoring.detection.proportions import (
    class_subsets,
    exceeds,
    kl_divergence,
    shares_of,
)
from evenhand.monitoring.detection.reference import ReferenceStatistics
from evenhand.monitoring.detection.residuals import ResidualModel
from evenhand.monitoring.detection.schedule import ScanSchedule, ScanWindows, power_of_two

MAX_FINE_WINDOW, MAX_COARSE_WINDOW = 16_384, 4_096
MIN_CLASS_LABELS = 30
"""With fewer labels of a class in the reference, the cause of a drift towards it is unknown."""
LABEL_VETO_LLR = 6.0
"""The log-likelihood ratio at which labels that show a real change of class mix stop a page.

Ending a page that is already on takes three times as much.
"""
IDLE_SLOWDOWN = 16
"""A group's alerts end when its rows come this many times more slowly than when they began."""


@dataclass(frozen=True, slots=True)
class DetectorContext:
    """What one model version's detectors share: tolerances, schedules and the fitted reference."""

    tolerances: Tolerances
    reference: ReferenceStatistics
    residuals: ResidualModel
    label_shift: LabelShiftFit
    fine: ScanSchedule
    """For `ModelDegraded` on scores, which is tested more often and over longer windows."""
    coarse: ScanSchedule
    """For the other tests on predictions."""

    @classmethod
    def fit(cls, log: PredictionLog, groups: GroupRegistry, tolerances: Tolerances) -> Self:
        reference = ReferenceStatistics(log, groups)
        residuals = ResidualModel(log, reference)
        # A test costs in proportion to the classes, so with many the tests are further apart.
        step = min(max(4, power_of_two(len(log.classes) / 64)), 256)
        fine, coarse = (
            ScanSchedule(
                step=every,
                shortest=max(shortest, 2 * every),
                longest=longest,
                overlap=overlap,
                rows_per_false_alarm=tolerances.rows_per_false_alarm,
            )
            for every, shortest, longest, overlap in (
                (step, 16, MAX_FINE_WINDOW, 8),
                (max(16, 2 * step), 32, MAX_COARSE_WINDOW, 4),
            )
        )
        label_shift = LabelShiftFit(reference, residuals, tolerances)
        return cls(tolerances, reference, residuals, label_shift, fine, coarse)


class StreamDetectorState(NamedTuple):
    """The saved form of a `StreamDetector`."""

    sums: PrefixSumsState
    trackers: list[AlertTracker]
    past: Floats
    row_spacing: float


class StreamDetector:
    """Raises `PredictionCollapse` and `InputsUnusable` for one stream of predictions.

    A stream is one group's rows or, in `OverallStreamDetector`, all rows.
    """

    ALERTS: tuple[AlertName, ...] = ("PredictionCollapse", "InputsUnusable")

    def __init__(
        self,
        context: DetectorContext,
        labels: LabelHistory,
        attribute: str | None = None,
        group: str | None = None,
    ) -> None:
        self._context, self._labels = context, labels
        self._attribute, self._group = attribute, group
        self._classes = context.reference.classes
        schedule = context.coarse if attribute else context.fine
        self.sums = PrefixSums(
            len(self._classes), FIRST_RESIDUAL + context.residuals.size, schedule
        )
        self.trackers = {name: AlertTracker(name, attribute, group) for name in self.ALERTS}
        self._overpredictions: list[Overprediction] = []
        self._past = np.zeros_like(self.sums.total)
        """During a collapse, the sums of the healthy traffic before it; otherwise those of all
        past collapses. Either is the stream's total less the other, at each transition."""
        self._row_spacing = 0.0
        """The model's rows for each of this stream's, when its latest alert turned on."""
        usual = context.reference.usual_shares(attribute, group)
        self._collapse = CollapseTest(self._classes, usual, context.label_shift, context.tolerances)
        self._usual_unusable = context.reference.usual_unusable(attribute, group)

    def observe(self, rows: RowFeatures) -> Iterator[Transition]:
        """Add the rows, and run the tests that fall due."""
        before = self.sums.count
        self.sums.add(rows)
        if len(windows := self._context.coarse.between(before, self.sums.count)):
            yield from self._advance("PredictionCollapse", windows, self._test_collapse)
            if self.sums.total[len(self._classes) + UNUSABLE]:
                yield from self._advance("InputsUnusable", windows, self._test_unusable)

    def clear(self, name: AlertName) -> None:
        """Turn an alert off, and let its test forget the rows so far."""
        if name == "PredictionCollapse" and self.trackers[name].alert:
            self._past = self.sums.total - self._past
        self.trackers[name].clear(self.sums.count)

    def clear_if_idle(self, row: int) -> None:
        """End the alerts of a group that has lost its traffic, as it cannot show a recovery."""
        firing = [name for name, tracker in self.trackers.items() if tracker.alert]
        patience = IDLE_SLOWDOWN * self._context.coarse.step * self._row_spacing
        if firing and row - self.sums.last_checkpoint_row > patience:
            for name in firing:
                self.clear(name)

    def state(self) -> StreamDetectorState:
        trackers = list(self.trackers.values())
        return StreamDetectorState(self.sums.state(), trackers, self._past, self._row_spacing)

    def restore(self, state: StreamDetectorState) -> None:
        self.sums.restore(state.sums)
        self.trackers |= {tracker.name: tracker for tracker in state.trackers}
        self._past, self._row_spacing = state.past, state.row_spacing

    def _advance(
        self,
        name: AlertName,
        windows: ScanWindows,
        test: WindowTest,
        schedule: ScanSchedule | None = None,
    ) -> Iterator[Transition]:
        schedule = schedule or self._context.coarse
        for change in self.trackers[name].advance(windows, test, schedule, self.sums):
            start, end = change.window.start.item(), change.window.end.item()
            if change.alert:
                self._row_spacing = max((change.end_row - change.start_row) / (end - start), 1)
            if name == "PredictionCollapse":
                self._past = self.sums.upto(start if change.alert else end) - self._past
            yield change

    def _test_unusable(self, windows: ScanWindows) -> ScanResult:
        rows = windows.end - windows.start
        share = self.sums.values_over(windows.start, windows.end)[:, UNUSABLE] / rows
        tolerance = self._context.tolerances.unusable_rise
        return ScanResult(
            exceeds(windows, (share, rows), self._usual_unusable, tolerance),
            lambda at: Explanation(
                f"{share[at]:.0%} of the inputs (the last {rows[at]:,}) are blank, silent,"
                f" faceless or refused, against {self._usual_unusable[0]:.0%} in the reference.",
                "unknown",
            ),
        )

    def _test_collapse(self, windows: ScanWindows) -> ScanResult:
        sums = self.sums.over(windows.start, windows.end)
        return self._collapse.test(
            windows, sums, self._healthy_past, self._overpredictions, self._label_veto
        )

    def _healthy_past(self, windows: ScanWindows) -> Floats:
        """For each window, the sums of the traffic before it, leaving out every collapse."""
        if windows.firing:
            return np.tile(self._past, (len(windows), 1))
        return self.sums.upto(windows.start) - self._past

    def _label_veto(self, windows: ScanWindows, classes: list[int], min_share: Floats) -> Mask:
        reference = self._context.reference
        shares, labels = self._labels.latest_shares(
            self._attribute, self._group, self.sums.row_numbers(windows.end), classes
        )
        mix = reference.true_shares if reference.has_labels else reference.predicted_shares
        usual = mix[classes].sum()
        threshold = LABEL_VETO_LLR * (3 if windows.firing else 1)
        changed = labels * kl_divergence(shares, np.asarray(usual)) >= threshold
        return np.asarray((changed & (shares >= np.maximum(min_share, usual)[:, None])).any(axis=1))


class OverallStreamDetector(StreamDetector):
    """The `StreamDetector` for all traffic, which also raises `ModelDegraded` and `ClassMixDrift`.

    Those two compare the traffic with the reference, which a healthy group need not resemble.
    """

    ALERTS = (*StreamDetector.ALERTS, "ModelDegraded", "ClassMixDrift")

    def observe(self, rows: RowFeatures) -> Iterator[Transition]:
        before, context = self.sums.count, self._context
        yield from super().observe(rows)
        coarse = context.coarse.between(before, self.sums.count)
        if rows.values[:, SCORED].any():
            fine = context.fine.between(before, self.sums.count)
            yield from self._advance("ModelDegraded", fine, self._test_degraded, context.fine)
        else:
            self.trackers["ModelDegraded"].align_hold(context.coarse)
            yield from self._advance("ModelDegraded", coarse, self._test_degraded)
        yield from self._advance("ClassMixDrift", coarse, self._test_drift)

    def set_overpredictions(self, overpredictions: list[Overprediction]) -> bool:
        """Tell the collapse test what labels have shown. Returns whether that is news."""
        changed = overpredictions != self._overpredictions
        self._overpredictions = overpredictions
        return changed

    def retest_collapse(self) -> Iterator[Transition]:
        """Test the latest rows at once, since the next scheduled test may be long in coming."""
        if not self.trackers["PredictionCollapse"].alert:
            self.sums.prune()
            windows = self._context.coarse.ending_at_last(self.sums.checkpoints)
            yield from self._advance("PredictionCollapse", windows, self._test_collapse)

    def _test_degraded(self, windows: ScanWindows) -> ScanResult:
        label_shift, size = self._context.label_shift, len(self._classes)
        suspect = label_shift.prescreen(windows, self.sums.values_over(windows.start, windows.end))
        strength = np.zeros(len(windows))
        if len(some := windows[suspect]):
            strength[suspect] = label_shift.strength(some, self.sums.over(some.start, some.end))

        def explain(at: int) -> Explanation:
            sums = self.sums.over(windows.start[[at]], windows.end[[at]])
            shares, rows = shares_of(sums[0, :size])
            usual = self._context.reference.predicted_shares
            moved = int((shares - usual).argmax())
            sentence = (
                f"the outputs fit no mix of true classes: the last {rows[0]:,.0f} lie"
                f" {label_shift.distance(sums)[0]:.2g} standard deviations from the nearest."
                f" Among them {classes_take(self._classes, [moved])} {shares[moved]:.0%}"
                f" (reference: {usual[moved]:.0%})"
            )
            if count := sums[0, size + SCORED]:
                sentence += (
                    f", and the mean confidence is {sums[0, size + CONFIDENCE] / count:.0%}"
                    f" (reference: {self._context.residuals.mean_confidence:.0%})"
                )
            return Explanation(f"{sentence}.", "model")

        return ScanResult(strength, explain)

    def _test_drift(self, windows: ScanWindows) -> ScanResult:
        reference, label_shift = self._context.reference, self._context.label_shift
        sums = self.sums.over(windows.start, windows.end)
        shares, rows = shares_of(sums[:, : len(self._classes)])
        gains = shares - reference.predicted_shares
        order = np.argsort(-gains, axis=1)
        sizes, log_comparisons = class_subsets(len(self._classes))
        now = np.take_along_axis(shares, order, axis=1).cumsum(axis=1)[:, sizes - 1]
        then = reference.predicted_shares[order].cumsum(axis=1)[:, sizes - 1]
        strength = exceeds(
            windows,
            (now, rows),
            (then, reference.effective_rows),
            self._context.tolerances.class_mix,
            log_comparisons=log_comparisons,
        )

        def explain(at: int) -> Explanation:
            subset = int(strength[at].argmax())
            classes = top_classes(gains[at], subset)
            fits_no_mix = label_shift.strength(windows[at : at + 1], sums[at : at + 1])[0] >= 1
            cause: AlertCause = "population"
            if fits_no_mix or reference.effective_labels[classes[0]] < MIN_CLASS_LABELS:
                cause = "unknown"
            return Explanation(
                f"{classes_take(self._classes, classes)} {now[at, subset]:.0%} of the predictions"
                f" (the last {rows[at, 0]:,.0f}), against {then[at, subset]:.0%} in the reference.",
                cause,
                self._classes[classes[0]] if len(classes) == 1 else None,
            )

        return ScanResult(strength.max(axis=1), explain)
