"""Whether a stream's outputs have changed in a way that no crowd explains, and at what cost."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from evenhand.core.schemas.alerts import AlertCause, Loss
from evenhand.monitoring.detection.alert_tracker import Explanation, ScanResult
from evenhand.monitoring.detection.arrays import Floats, Ints, Mask, grown
from evenhand.monitoring.detection.concentration import classes_take
from evenhand.monitoring.detection.context import DetectorContext
from evenhand.monitoring.detection.label_shift import MIN_PAST_ROWS
from evenhand.monitoring.detection.loss import LossEstimates
from evenhand.monitoring.detection.prefix_sums import CONFIDENCE, SCORED, PrefixSums
from evenhand.monitoring.detection.proportions import (
    HOLD_LLR,
    LOG_ALPHA_AT_TOLERANCE,
    critical_value,
    shares_of,
)
from evenhand.monitoring.detection.schedule import STREAM_SPAN, ScanWindows
from evenhand.monitoring.detection.settled_crowd import SettledCrowd
from evenhand.monitoring.detection.settled_past import NEW_STRENGTH, SettledPast

REFERENCE, PAST = range(2)
"""The two baselines."""
NOTABLE_SHARE = 0.03
BLOCK_WINDOWS = 1_024
"""This many windows' sums fit in a processor's cache."""
SHORT_WINDOW_SHARE = 1 / 16
"""Beside a window shorter than this share of it, the reference's sampling error is negligible."""
GROSS_TOLERANCES, GROSS_ERRORS = 3, 1.5
"""A loss is gross at this many times the tolerance, and that many standard errors over it."""
MIN_SLIGHT_ROWS = 1_024
"""A shorter window would now and then end a warning by chance."""
DISTANCE_ERROR = 2.5
"""A bound on the standard error of one row's distance, for the test of a recovery."""


class Comparison(NamedTuple):
    """Some windows beside each baseline. The arrays are indexed by baseline and then window."""

    change: Floats
    """The strength of the evidence that the outputs changed."""
    harm: Floats
    """That they did, and that the loss is over the tolerance or cannot be estimated."""
    gross: Floats
    """That they did, where the loss seems so large that one look at it is enough."""
    distance: Floats
    loss: Floats


class OutputChangeTest:
    """Compares windows of outputs with their stream's settled past and, if asked, the reference."""

    def __init__(
        self,
        context: DetectorContext,
        sums: PrefixSums,
        past: SettledPast,
        crowd: SettledCrowd,
        *,
        reference: bool,
    ) -> None:
        self._context, self._sums, self._past, self._crowd = context, sums, past, crowd
        self._uses_reference = reference
        self._classes = len(context.reference.classes)
        self.approved: Mask = np.zeros(0, np.bool_)
        """By stream, whether labels have shown that its past is as accurate as the reference."""

    def set_approved(self, streams: Ints, approved: bool) -> None:
        self.approved = grown(self.approved, int(streams.max()) + 1)
        self.approved[streams] = approved

    def _suspects(self, windows: ScanWindows) -> Mask:
        """By baseline and window, whether a cheap bound leaves room for a change."""
        label_shift, values_over = self._context.label_shift, self._sums.values_over
        found, with_past = np.zeros((2, len(windows)), np.bool_), np.arange(len(windows))
        if self._uses_reference:
            for start in range(0, len(windows), BLOCK_WINDOWS):
                some = windows[block := slice(start, start + BLOCK_WINDOWS)]
                found[REFERENCE, block] = label_shift.prescreen(
                    some, values_over(some.start, some.end)
                )
            short = SHORT_WINDOW_SHARE * self._context.reference.effective_rows
            with_past = np.flatnonzero(found[REFERENCE] | (windows.length > short))
        for start in range(0, len(with_past), BLOCK_WINDOWS):
            some = windows[chosen := with_past[start : start + BLOCK_WINDOWS]]
            values, past = (
                values_over(some.start, some.end),
                self._past.sums(values_over, some.start),
            )
            found[PAST, chosen] = label_shift.prescreen(some, values, past)
        return found

    def compare(self, windows: ScanWindows) -> Comparison:
        label_shift = self._context.label_shift
        found = Comparison(*np.zeros((5, 2, len(windows))))
        suspects = self._suspects(windows)
        for baseline in np.flatnonzero(suspects.any(axis=1)):
            at = np.flatnonzero(suspects[baseline])
            sums, past = self._sums.over(windows.start[at], windows.end[at]), None
            if baseline == REFERENCE:
                chosen = label_shift.candidates(windows[at], sums)
            else:
                past = self._past.sums(self._sums.over, windows.start[at])
                chosen = label_shift.mostly_scored(sums) & label_shift.mostly_scored(past)
                past = past[chosen]
            if len(at := at[chosen]):
                for column, values in zip(
                    found, self._measure(windows[at], sums[chosen], past), strict=True
                ):
                    column[baseline, at] = values
        # Labels vouch only for outputs like those that they were given on.
        found.harm[REFERENCE] *= ~self.approved[windows.stream] | (found.change[PAST] >= 1)
        if len(at := np.flatnonzero(found.change[PAST] > 0)):
            now = self._sums.over(windows.start[at], windows.end[at])
            then = self._past.sums(self._sums.over, windows.start[at])
            # A return towards the reference is no fault.
            nearer = at[label_shift.raw_distance(now) <= label_shift.raw_distance(then)]
            found.harm[PAST, nearer] = found.gross[PAST, nearer] = 0
            found.change[PAST, nearer] *= found.change[REFERENCE, nearer] >= 1
        return found

    def result(
        self, windows: ScanWindows, found: Comparison, strength: Floats, *, harmful: bool
    ) -> ScanResult:
        """`strength` is one of `found`'s, perhaps lowered by the caller."""

        def explain(at: int) -> Explanation:
            baseline = PAST if strength[PAST, at] >= 1 > strength[REFERENCE, at] else REFERENCE
            span = windows.start[[at]], windows.end[[at]]
            is_new = bool(found.change[PAST, at] >= NEW_STRENGTH)
            return self.explain(*span, baseline, harmful=harmful, is_new=is_new)

        def is_slight(baseline: int) -> Mask:
            slight = self.comparable(windows.start, windows.end) | (baseline == REFERENCE)
            slight &= windows.end - windows.start >= MIN_SLIGHT_ROWS
            upper = self.estimate(windows.start[slight], windows.end[slight], baseline).upper
            slight[slight] = upper < self._context.tolerances.accuracy_drop
            return slight

        error = DISTANCE_ERROR / np.sqrt(windows.end - windows.start)
        return ScanResult(
            strength.max(axis=0),
            explain,
            lambda of: (found.distance[of], error),
            is_slight if harmful else None,
        )

    def estimate(
        self,
        start: Ints,
        end: Ints,
        baseline: int,
        *,
        fault: bool | None = None,
        with_crowd: bool = True,
    ) -> LossEstimates:
        """The loss in any spans of checkpoints. For `PAST`, each must be `comparable`."""
        sums = self._sums.over(start, end)
        past = self._past.sums(self._sums.over, start) if baseline == PAST else None
        misfit = self._context.label_shift.measure(sums, past)
        estimate = partial(self._context.loss.estimate, sums, misfit, past, fault=fault)
        plain = estimate()
        if not with_crowd:
            return plain
        # What seemed a crowd may have been a fault, so the range still allows for that.
        found = estimate(crowd=self._crowd_at(end, baseline))
        return replace(found, upper=np.maximum(found.upper, plain.upper))

    def comparable(self, start: Ints, end: Ints) -> Mask:
        """Which spans have enough scored rows, and a past that has too."""
        both = self._sums.over(start, end), self._past.sums(self._sums.over, start)
        enough = [
            self._context.label_shift.mostly_scored(sums)
            & (sums[:, self._classes + SCORED] >= MIN_PAST_ROWS)
            for sums in both
        ]
        return np.asarray(enough[0] & enough[1])

    def explain(
        self, start: Ints, end: Ints, baseline: int, *, harmful: bool, is_new: bool
    ) -> Explanation:
        """For one span. `is_new` says that the stream used to be otherwise."""
        context, sums = self._context, self._sums.over(start, end)[0]
        shares, rows = shares_of(sums[: self._classes])
        usual, then = context.reference.predicted_shares, "in the reference"
        confidence = context.residuals.mean_confidence
        if baseline == PAST:
            past = self._past.sums(self._sums.over, start)[0]
            usual, then = shares_of(past[: self._classes])[0], "before"
            confidence = past[self._classes + CONFIDENCE] / past[self._classes + SCORED]
        estimates, tolerance = self.estimate(start, end, baseline), context.tolerances.accuracy_drop
        loss: Loss | None = estimates.at(0)
        assert loss
        if not (harmful or is_new) and self.approved[start[0] // STREAM_SPAN]:
            lead, loss = "the outputs have changed, but labels showed no loss of accuracy", None
        elif not harmful and loss.estimate + estimates.error[0] > tolerance:
            lead = f"the outputs have changed, at a cost that is still being measured: {loss}"
        elif not harmful:
            lead = f"the outputs have changed slightly, at a cost of {loss}"
        elif loss.estimate + 2 * estimates.error[0] >= tolerance and loss.estimate > tolerance / 2:
            lead = f"the model has lost {loss}, as estimated without labels"
        elif loss.upper < tolerance:
            lead = f"the outputs have been harmful, but the latest have lost only {loss}"
        else:
            lead = (
                f"the model may have lost up to {100 * loss.upper:.0f} points of accuracy: its"
                " outputs have changed in a way whose cost only labels can show"
            )
        signs, moved = [], int((shares - usual).argmax())
        if (shares - usual)[moved] > max(NOTABLE_SHARE, 1 / np.sqrt(rows[0] + 1)):
            signs.append(
                f"{classes_take(context.reference.classes, [moved])} {shares[moved]:.0%}"
                f" ({usual[moved]:.0%} {then})"
            )
        if confidence and (scored := sums[self._classes + SCORED]):
            now = sums[self._classes + CONFIDENCE] / scored
            signs.append(f"the mean confidence is {now:.0%} ({confidence:.0%} {then})")
        evidence = f" In the last {rows[0]:,.0f} predictions, {' and '.join(signs)}." * bool(signs)
        cause: AlertCause = "inputs" if is_new else "unknown"
        return Explanation(f"{lead}.{evidence}", cause, loss=loss, measure=baseline)

    def _crowd_at(self, ends: Ints, baseline: int) -> Floats:
        return self._crowd.at(ends, since=self._past.before(ends)[0] if baseline == PAST else None)

    def _measure(self, windows: ScanWindows, sums: Floats, past: Floats | None) -> Comparison:
        label_shift = self._context.label_shift
        misfit = label_shift.measure(sums, past)
        change = label_shift.strength(windows, misfit)
        harm, gross, loss = np.zeros((3, len(windows)))
        if (changed := change >= 1).any():
            some, own = windows[changed], misfit[changed]
            found = self._context.loss.estimate(
                sums[changed],
                own,
                None if past is None else past[changed],
                crowd=self._crowd_at(some.end, REFERENCE if past is None else PAST),
            )
            errors = (found.loss - self._context.tolerances.accuracy_drop) / (found.error + 1e-9)
            if windows.firing:
                costly = np.maximum(2 + errors / np.sqrt(2 * HOLD_LLR), 0) * (found.loss > 0)
            else:
                level = critical_value(some.neg_log_alpha - LOG_ALPHA_AT_TOLERANCE)
                costly = np.maximum(errors, 0) ** 2 / 2 / level
            # While an alert is on, `strength` halves what it allows, which leaves three quarters.
            beyond = found.usual_distance * (1.5 if windows.firing else 1)
            unexplained = label_shift.strength(some, own, beyond=beyond)
            harm[changed] = np.minimum(change[changed], np.maximum(costly, unexplained))
            large = found.loss >= GROSS_TOLERANCES * self._context.tolerances.accuracy_drop
            gross[changed] = change[changed] * (large & (errors >= GROSS_ERRORS))
            loss[changed] = found.loss
        return Comparison(change, harm, gross, label_shift.raw_distance(sums, past), loss)
