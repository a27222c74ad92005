"""The detector that needs no labels, for all of a model version's traffic."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenhand.core.schemas.alerts import AlertCause, Loss
from evenhand.monitoring.detection.accuracy import AccuracyDetector
from evenhand.monitoring.detection.alert_tracker import (
    AlertTracker,
    Explanation,
    ScanResult,
    Transition,
)
from evenhand.monitoring.detection.arrays import Floats, Ints
from evenhand.monitoring.detection.concentration import Overprediction, classes_take, top_classes
from evenhand.monitoring.detection.context import DetectorContext
from evenhand.monitoring.detection.crowd_accuracy import CrowdAccuracy
from evenhand.monitoring.detection.label_history import EVERYONE, LabelHistory, Scope
from evenhand.monitoring.detection.output_change import PAST, REFERENCE, Comparison
from evenhand.monitoring.detection.prefix_sums import SCORED, RowFeatures
from evenhand.monitoring.detection.proportions import (
    LENIENT_LLR,
    class_subsets,
    critical_value,
    denoised_change,
    exceeds,
    shares_of,
)
from evenhand.monitoring.detection.reference import MIN_ROWS
from evenhand.monitoring.detection.schedule import ScanSchedule, ScanWindows
from evenhand.monitoring.detection.streams import FAULTS, LOSS_ALERTS, StreamDetector

PAST_ROWS = 16_384
MIN_CLASS_LABELS = 30
"""With fewer labels of a class in the reference, the cause of a drift towards it is unknown."""
WIDE_TOLERANCES = 2
"""A change of class shares that seems this many times the tolerance need not be proved over it."""
ONLY_STREAM = np.zeros(1, np.int64)


class OverallStreamDetector(StreamDetector):
    """The `StreamDetector` for all traffic: `ModelDegraded`, `OutputDrift` and `ClassMixDrift` too.

    It compares the traffic with the reference, which a healthy group need not resemble.
    """

    def __init__(
        self, context: DetectorContext, labels: LabelHistory, accuracy: AccuracyDetector
    ) -> None:
        super().__init__(
            context,
            labels,
            accuracy,
            schedule=context.fine,
            past_rows=PAST_ROWS,
            against_reference=True,
        )
        self._open({0: EVERYONE})
        self._mix_onset, self._mixed_past = 0, -1
        """Where the latest `ClassMixDrift` began, and the start of a settled past that took in a
        crowd which has since gone. Such a past is no baseline for the class mix."""
        self._earlier_pasts: list[tuple[int, Ints]] = []
        """Each row of the batch after which the settled past changed, and the past until then."""

    def state(self) -> dict[str, NDArray[Any]]:
        return super().state() | {"class_mix": np.array([self._mix_onset, self._mixed_past])}

    def restore(
        self,
        state: Mapping[str, NDArray[Any]],
        scopes: dict[int, Scope],
        trackers: list[tuple[int, AlertTracker]],
    ) -> None:
        super().restore(state, scopes, trackers)
        self._mix_onset, self._mixed_past = state["class_mix"].tolist()

    def start_batch(self) -> None:
        self._prune()
        self._earlier_pasts.clear()

    @contextmanager
    def as_of(self, row: int) -> Iterator[None]:
        """Go back to the settled past at this row of the batch, for the groups' tests up to it."""
        latest = self._past.spans
        self._past.spans = next((then for upto, then in self._earlier_pasts if row <= upto), latest)
        try:
            yield
        finally:
            self._past.spans = latest

    def observe(self, rows: RowFeatures) -> Iterator[Transition]:
        """Add the rows, and run the tests that fall due."""
        context, before = self._context, int(self.sums.counts[0])
        self._add(rows, np.arange(len(rows)), ONLY_STREAM, np.array([len(rows)]))
        coarse = windows = context.coarse.between(before, before + len(rows))
        collapses = list(self._scan("PredictionCollapse", coarse, self._test_collapse))
        yield from collapses
        yield from self._scan_unusable(coarse)
        schedule = context.coarse
        if rows.values[:, SCORED].any():
            schedule, windows = context.fine, context.fine.between(before, before + len(rows))
        for part in self._cut_at(collapses, windows, coarse):
            yield from self._scan_changes(schedule, *part)

    def _scan_changes(
        self, schedule: ScanSchedule, windows: ScanWindows, coarse: ScanWindows
    ) -> Iterator[Transition]:
        """The tests that use the settled past. The class mix is tested in the `coarse` windows."""
        degraded, drifted = self._tracker("ModelDegraded", 0), self._tracker("OutputDrift", 0)
        degraded.align_hold(schedule)
        drifted.align_hold(schedule)

        # An alert's turning on or off alters the settled past, so the tests restart there.
        while len(windows):
            windows = replace(windows, index=np.arange(len(windows)))
            found = None if degraded.alert else self.change.compare(windows)
            end = int(windows.end[-1])
            if found and not drifted.alert:
                changed = (found.change.max(axis=0) >= 1) & (
                    windows.start >= drifted.earliest_start
                )
                end = int(windows.end[changed].min(initial=end))
            due = windows[: np.searchsorted(windows.end, end, side="right")]
            test = partial(self._test_harm, found)
            turn = next(self._scan("ModelDegraded", due, test, schedule), None)
            if turn and turn.window:
                end = turn.window.end.item()
                due = due[: np.searchsorted(due.end, end)]
            test = partial(self._test_change, found)
            drifts = list(self._scan("OutputDrift", due, test, schedule)) if found else []
            yield from drifts
            yield from self._scan_class_mix(coarse[coarse.end <= end])
            for drift in drifts:
                # A change that was there from the start is the deployment's normal state.
                if drift.on and drift.window and drift.alert.cause == "inputs":
                    self._keep_past_until(drift)
                    self._past.stop_at(drift.window.start.item())
            if turn:
                yield from drifted.clear(turn.at, degraded.earliest_start)
                self._keep_past_until(turn)
                yield self._update_past(turn)
            windows, coarse = windows[windows.end > end], coarse[coarse.end > end]

    def set_overpredictions(self, overpredictions: list[Overprediction]) -> bool:
        """Tell the collapse test what labels have shown. Returns whether that is news."""
        changed = overpredictions != self._overpredictions
        self._overpredictions = overpredictions
        return changed

    def retest_collapse(self, row: int) -> Iterator[Transition]:
        """Test the latest rows at once, since the next scheduled test may be long in coming."""
        if not self._is_on("PredictionCollapse"):
            starts = self.sums.starts(self._last_checkpoint(0))
            windows = self._context.coarse.ending_at_last(starts)
            for change in self._scan("PredictionCollapse", windows, self._test_collapse):
                self._follow_collapse(change)
                yield self.trackers["PredictionCollapse", 0].dated(change.at._replace(row=row))

    def estimate(self, crowd: CrowdAccuracy) -> tuple[Loss | None, float | None]:
        """The loss in the latest rows, and their accuracy, where there is enough to tell."""
        start, end = self.latest(ONLY_STREAM)
        sums, label_shift = self.sums.over(start, end), self._context.label_shift
        counts = sums[0, : len(self._classes)]
        approved = bool(self.change.approved[0]) and not self._is_on("ModelDegraded")
        on = [t for (name, _), t in self.trackers.items() if t.alert and name in LOSS_ALERTS]
        comparable = bool(self.change.comparable(start, end)[0])
        if counts.sum() < (1 if on else MIN_ROWS) or not label_shift.can_judge(sums)[0]:
            return None, None
        if approved and not comparable:
            return None, None
        by_past = comparable and (approved or any(each.measure == PAST for each in on))
        # A collapse is a fault even where some crowd could explain it.
        fault = True if self._is_on("PredictionCollapse") else None if on else False
        found = self.change.estimate(start, end, PAST if by_past else REFERENCE, fault=fault)
        loss = found.at(0) if fault is not False or label_shift.mostly_scored(sums)[0] else None
        if not self._context.reference.has_labels:
            return loss, None
        share, accuracy = float(found.fault_share[0]), self._context.reference.accuracy
        if share < 1 and not approved:  # labels have shown that the scores now mislead
            accuracy += (1 - share) * (crowd.estimate(counts) - accuracy)
        return loss, round(float(np.clip(accuracy - found.loss[0], 0, 1)), 4)

    def fault_onset(self) -> int | None:
        """The row at which the earliest of the faults that are on began."""
        alerts = [t.alert for (name, _), t in self.trackers.items() if t.alert and name in FAULTS]
        return min((a.onset_row or 0 for a in alerts), default=None)

    def has_scores(self) -> bool:
        """Whether most of the latest rows do."""
        sums = self.sums.over(*self.latest(ONLY_STREAM))
        return bool(self._context.label_shift.mostly_scored(sums)[0] or not sums.any())

    def loss_between(self, first_rows: Floats, last_rows: Floats) -> Floats:
        """All traffic's estimated loss in each span of the version's rows, or in the span's end.

        It leaves out the settled crowd, which a group may have too few rows to know.
        """
        start, end = self.sums.spans_within(first_rows, last_rows)
        estimate = partial(self.change.estimate, with_crowd=False)
        loss = estimate(start, end, REFERENCE).loss
        if (known := self.change.comparable(start, end)).any():
            loss[known] = estimate(start[known], end[known], PAST).loss
        return loss

    def shares_between(self, first_rows: Floats, last_rows: Floats) -> tuple[Floats, Floats]:
        """All traffic's class shares in those spans, as for `loss_between`, and in its past."""
        start, end = self.sums.spans_within(first_rows, last_rows)
        past = self._past.sums(self.sums.classes_over, start)
        return shares_of(self.sums.classes_over(start, end))[0], shares_of(past)[0]

    def _keep_past_until(self, change: Transition) -> None:
        self._earlier_pasts.append((change.at.row, self._past.spans.copy()))

    def _follow_collapse(self, change: Transition) -> None:
        self._keep_past_until(change)
        super()._follow_collapse(change)

    def _compare(self, scheduled: Comparison | None, windows: ScanWindows) -> Comparison:
        """Two alerts share the comparison of the scheduled windows, until one of them is on."""
        if scheduled is None or windows.firing:
            return self.change.compare(windows)
        if len(windows) == len(scheduled.change[0]):
            return scheduled
        return Comparison(*(column.take(windows.index, axis=1) for column in scheduled))

    def _test_harm(self, scheduled: Comparison | None, windows: ScanWindows) -> ScanResult:
        found = self._compare(scheduled, windows)
        harm = found.harm * ~self._overruled("ModelDegraded", windows)
        changed = found.change.max(axis=0) >= 1
        if not (windows.firing or self._is_on("OutputDrift") or self.change.approved[0]):
            first = windows.end == windows.end[changed.argmax()]
            harm = np.maximum(harm, found.gross * first)
        return self.change.result(windows, found, harm, harmful=True)

    def _test_change(self, scheduled: Comparison | None, windows: ScanWindows) -> ScanResult:
        found = self._compare(scheduled, windows)
        return self.change.result(windows, found, found.change, harmful=False)

    def _scan_class_mix(self, windows: ScanWindows) -> Iterator[Transition]:
        for change in self._scan("ClassMixDrift", windows, self._screen_class_mix):
            assert change.window
            start, end = self._past.spans[0]
            if change.on:
                self._mix_onset = change.window.start.item()
            elif self._mix_onset < end:
                self._mixed_past = int(start)
            yield change

    def _screen_class_mix(self, windows: ScanWindows) -> ScanResult:
        """No subset of classes diverges more than all do, which rules out most healthy windows."""
        if windows.firing:
            return self._test_class_mix(windows)
        counts = self.sums.classes_over(windows.start, windows.end)

        def log_shares(start: Ints, end: Ints) -> Floats:
            return np.log(shares_of(self.sums.classes_over(start, end))[0] + 1e-9)

        own = np.einsum("ij,ij->i", counts, np.log(shares_of(counts)[0] + 1e-9, dtype=np.float32))
        beside_reference = own - counts @ np.log(self._context.reference.predicted_shares + 1e-9)
        beside_past = own - np.einsum(
            "ij,ij->i", counts, self._past.sums(log_shares, windows.start)
        )
        kept = beside_reference > critical_value(windows.neg_log_alpha)
        kept |= beside_past > LENIENT_LLR + np.log(len(self._classes))
        return self._test_class_mix(windows[kept]).spread_over(kept)

    def _test_class_mix(self, windows: ScanWindows) -> ScanResult:
        context, size = self._context, len(self._classes)
        reference, tolerance = context.reference, context.tolerances.class_mix
        sums = self.sums.over(windows.start, windows.end)
        shares, rows = shares_of(sums[:, :size])
        gains = shares - reference.predicted_shares
        order = np.argsort(-gains, axis=1)
        sizes, log_comparisons = class_subsets(size)

        def of_gainers(by_class: Floats) -> Floats:
            return np.take_along_axis(by_class, order, axis=1).cumsum(axis=1)[:, sizes - 1]

        now, usual = (
            of_gainers(shares),
            reference.predicted_shares[order].cumsum(axis=1)[:, sizes - 1],
        )
        past = self._past.sums(self.sums.over, windows.start)
        past_shares, past_rows = shares_of(past[:, :size])
        test = partial(exceeds, windows, (now, rows), log_comparisons=log_comparisons)
        # The past only sharpens the test: a return to the reference's mix is no drift.
        moved = now - usual > tolerance / (1 + windows.firing)
        moved &= self._mixed_past != self._past.spans[0, 0]
        beside_past = partial(
            test,
            (of_gainers(past_shares), past_rows * moved),
            lenient=True,
            corroboration=context.loss.confidence_llr(sums, past),
        )
        strength = np.maximum(
            test((usual, reference.effective_rows), tolerance), beside_past(tolerance)
        )
        # A move that is spread over many classes takes long to prove in any one set of them.
        noise = 1 / np.maximum(rows[:, 0], 1) + 1 / np.maximum(past_rows[:, 0], 1)
        total = np.abs(denoised_change(shares, past_shares, noise)).sum(axis=1) / 2
        if (wide := total > tolerance * (1 if windows.firing else WIDE_TOLERANCES)).any():
            strength = np.maximum(strength, beside_past(0.0) * wide[:, None])

        def explain(at: int) -> Explanation:
            subset = int(strength[at].argmax())
            classes = top_classes(gains[at], subset)
            own = sums[at : at + 1]
            fits_no_mix = context.label_shift.test(windows[at : at + 1], own)[0] >= 1
            cause: AlertCause = "population"
            if fits_no_mix or reference.effective_labels[classes[0]] < MIN_CLASS_LABELS:
                cause = "unknown"
            # Some faults look like a changed crowd, so the reader is told what is at stake.
            cost = context.loss.estimate(own, context.label_shift.measure(own), fault=True).loss[0]
            stake = (
                f" If the true classes have not changed, that costs about {100 * cost:.0f} points"
                " of accuracy."
            ) * bool(cost > context.tolerances.accuracy_drop)
            return Explanation(
                f"{classes_take(self._classes, classes)} {now[at, subset]:.0%} of the predictions"
                f" (the last {rows[at, 0]:,.0f}), against {usual[at, subset]:.0%} in the"
                f" reference.{stake}",
                cause,
                self._classes[classes[0]] if len(classes) == 1 else None,
                measure=subset,
            )

        error = 0.5 / np.sqrt(np.maximum(rows[:, 0], 1e-9))
        return ScanResult(strength.max(axis=1), explain, lambda of: ((now - usual)[:, of], error))
