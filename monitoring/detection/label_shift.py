"""How far a window's outputs lie from every mix of the reference's true classes."""

from collections.abc import Callable

import numpy as np

from evenhand.core.tolerances import Tolerances
from evenhand.monitoring.detection.arrays import Floats, Mask
from evenhand.monitoring.detection.mixture import MAX_CLASSES, fit_mixture
from evenhand.monitoring.detection.prefix_sums import RESIDUALS, SCORED
from evenhand.monitoring.detection.proportions import (
    LOG_ALPHA_AT_TOLERANCE,
    critical_value,
    shares_of,
)
from evenhand.monitoring.detection.reference import ReferenceStatistics
from evenhand.monitoring.detection.residuals import ResidualModel
from evenhand.monitoring.detection.schedule import ScanWindows

HOLD_NEG_LOG_ALPHA = 6.0
"""The −log α at which a hold window keeps an alert on."""


class LabelShiftFit:
    """A goodness-of-fit test of whether a change of class mix alone explains a window's outputs.

    A window with scores is measured by its mean residual. Without scores, the test can only ask
    whether any mix gives the predicted classes these shares, which catches far fewer faults.

    A distance is in standard deviations of one row: the square root of twice a KL divergence.
    """

    def __init__(
        self, reference: ReferenceStatistics, residuals: ResidualModel, tolerances: Tolerances
    ) -> None:
        self._reference, self._residuals = reference, residuals
        self._classes = len(reference.classes)
        self._tolerance = np.sqrt(2 * tolerances.misfit)

    def can_judge(self, sums: Floats) -> bool:
        return self._reference.has_labels or bool(self._mostly_scored(sums[None])[0])

    def prescreen(self, windows: ScanWindows, values: Floats) -> Mask:
        """Which windows could be significant, by a cheap bound that few healthy ones pass."""
        squares = np.einsum("ij,ij->i", values[:, RESIDUALS], values[:, RESIDUALS])
        threshold = 0 if windows.firing else 2 * windows.neg_log_alpha + self._residuals.size
        few_scores = 2 * values[:, SCORED] <= windows.end - windows.start
        return np.asarray(few_scores | (squares >= threshold * values[:, SCORED]))

    def distance(self, sums: Floats) -> Floats:
        scored = self._mostly_scored(sums)
        distance = np.zeros(len(sums))
        if scored.any():
            distance[scored] = np.sqrt(self._length_and_variance(sums[scored])[0])
        if self._reference.has_labels and not scored.all():
            fit = fit_mixture(sums[~scored, : self._classes], self._reference)
            distance[~scored] = np.sqrt(2 * fit.divergence)
        return distance

    def strength(
        self, windows: ScanWindows, sums: Floats, *, beyond: Floats | float = 0.0
    ) -> Floats:
        """The strength of the evidence that the distance is over the tolerance and `beyond`."""
        allowed = np.maximum(beyond, np.full(len(windows), self._tolerance))
        strength = np.zeros(len(windows))
        scored = self._mostly_scored(sums)
        if (chosen := scored & self.prescreen(windows, sums[:, self._classes :])).any():
            strength[chosen] = self._strength_from_scores(
                windows[chosen], sums[chosen], allowed[chosen]
            )
        if self._reference.has_labels and (chosen := ~scored).any():
            strength[chosen] = self._strength_from_classes(
                windows[chosen], sums[chosen], allowed[chosen]
            )
        return strength

    def _mostly_scored(self, sums: Floats) -> Mask:
        return np.asarray(2 * sums[:, self._classes + SCORED] > sums[:, : self._classes].sum(1))

    def _length_and_variance(self, sums: Floats) -> tuple[Floats, Floats]:
        shares, values = shares_of(sums[:, : self._classes])[0], sums[:, self._classes :]
        means = values[:, RESIDUALS] / values[:, [SCORED]]
        return self._residuals.variance.length_and_variance(means, shares, values[:, SCORED])

    def _strength_from_scores(self, windows: ScanWindows, sums: Floats, allowed: Floats) -> Floats:
        model, jump = self._residuals, self._residuals.variance.jump
        squares, variance = self._length_and_variance(sums)
        net = np.sqrt(np.maximum(squares - model.size * variance, 0))

        def strength_at(distance: Floats, neg_log_alpha: Floats) -> Floats:
            # Hotelling's statistic, brought to the scale of a chi-square as Wilks's is.
            freedom = model.rows - model.size
            statistic = freedom * np.log1p((distance**2 / variance + model.size) / freedom)
            # A few rare rows in a short window are not normal; Bennett's rate covers them.
            pull = jump * distance
            bennett = ((1 + pull) * np.log1p(pull) - pull) / jump**2 / variance
            normal = statistic / _chi_square_quantile(neg_log_alpha, model.size)
            return np.asarray(np.minimum(normal, bennett / critical_value(neg_log_alpha)))

        return _strength_past_tolerance(windows, strength_at, net, allowed)

    def _strength_from_classes(self, windows: ScanWindows, sums: Floats, allowed: Floats) -> Floats:
        shares, rows = shares_of(sums[:, : self._classes])
        freedom = min(self._classes - 1, MAX_CLASSES) or 1
        # The reference's own mix is one candidate, so it bounds the best.
        usual = self._reference.predicted_shares + 1e-9
        bound = 2 * rows[:, 0] * (shares * np.log(np.maximum(shares, 1e-9) / usual)).sum(axis=1)
        strength = np.zeros(len(windows))
        threshold = 0 if windows.firing else _chi_square_quantile(windows.neg_log_alpha, freedom)
        if (candidate := bound > threshold).any():
            fit = fit_mixture(sums[candidate, : self._classes], self._reference)
            variance = 1 / rows[candidate, 0] + fit.reference_variance

            def strength_at(distance: Floats, neg_log_alpha: Floats) -> Floats:
                statistic: Floats = distance**2 / variance
                return statistic / _chi_square_quantile(neg_log_alpha, freedom)

            strength[candidate] = _strength_past_tolerance(
                windows[candidate], strength_at, np.sqrt(2 * fit.divergence), allowed[candidate]
            )
        return strength


def _strength_past_tolerance(
    windows: ScanWindows,
    strength_at: Callable[[Floats, Floats], Floats],
    distance: Floats,
    allowed: Floats,
) -> Floats:
    """Apply the thresholds of `proportions.exceeds` to a distance instead of a share."""
    if windows.firing:
        return strength_at(
            np.maximum(distance - allowed / 2, 0), np.full(len(windows), HOLD_NEG_LOG_ALPHA)
        )
    beyond = strength_at(
        np.maximum(distance - allowed, 0), windows.neg_log_alpha - LOG_ALPHA_AT_TOLERANCE
    )
    return np.asarray(np.minimum(beyond, strength_at(distance, windows.neg_log_alpha)))


def _chi_square_quantile(neg_log_alpha: Floats, freedom: int) -> Floats:
    """Wilson and Hilferty's approximation, which errs upwards this far into the tail."""
    spread = 2 / (9 * freedom)
    return np.asarray(
        freedom * (1 - spread + np.sqrt(2 * critical_value(neg_log_alpha) * spread)) ** 3
    )
