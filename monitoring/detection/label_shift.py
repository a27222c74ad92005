"""How far a window's outputs lie from every mix of the reference's true classes."""

from collections.abc import Callable

import numpy as np

from evenhand.core.tolerances import Tolerances
from evenhand.monitoring.detection.baseline import Baseline
from evenhand.monitoring.detection.evidence import EDGE, critical_value, shares_of
from evenhand.monitoring.detection.looks import Floats, Looks, Mask
from evenhand.monitoring.detection.mixture import MAX_CLASSES, fit_mixture
from evenhand.monitoring.detection.residuals import Residuals
from evenhand.monitoring.detection.windows import RESIDUALS, SCORED

HOLD_SURPRISE = 6.0


class LabelShiftFit:
    """A distance is in standard deviations of one row: the root of twice a divergence.

    Scores are measured by their mean residual. Without them, all that is left is whether any mix
    gives the predicted classes these shares, which far fewer faults fail.
    """

    def __init__(self, baseline: Baseline, residuals: Residuals, tolerances: Tolerances) -> None:
        self._baseline, self._residuals = baseline, residuals
        self._classes = len(baseline.classes)
        self._tolerance = np.sqrt(2 * tolerances.misfit)

    def can_judge(self, sums: Floats) -> bool:
        return self._baseline.has_labels or bool(self._by_scores(sums[None])[0])

    def worth_a_look(self, looks: Looks, values: Floats) -> Mask:
        """A quick bound for scored rows, which leaves few healthy looks to `strength`."""
        squares = np.einsum("ij,ij->i", values[:, RESIDUALS], values[:, RESIDUALS])
        least = 0 if looks.holding else 2 * looks.surprise + self._residuals.size
        few_scores = 2 * values[:, SCORED] <= looks.end - looks.start
        return np.asarray(few_scores | (squares >= least * values[:, SCORED]))

    def distance(self, sums: Floats) -> Floats:
        by_scores = self._by_scores(sums)
        distance = np.zeros(len(sums))
        if by_scores.any():
            distance[by_scores] = np.sqrt(self._weigh_scores(sums[by_scores])[0])
        if self._baseline.has_labels and not by_scores.all():
            fit = fit_mixture(sums[~by_scores, : self._classes], self._baseline)
            distance[~by_scores] = np.sqrt(2 * fit.divergence)
        return distance

    def strength(self, looks: Looks, sums: Floats, *, beyond: Floats | float = 0.0) -> Floats:
        """The case that the distance is over the tolerance, and over `beyond`."""
        allowed = np.maximum(beyond, np.full(len(looks), self._tolerance))
        strength = np.zeros(len(looks))
        by_scores = self._by_scores(sums)
        if (chosen := by_scores & self.worth_a_look(looks, sums[:, self._classes :])).any():
            strength[chosen] = self._of_scores(looks[chosen], sums[chosen], allowed[chosen])
        if self._baseline.has_labels and (chosen := ~by_scores).any():
            strength[chosen] = self._of_classes(looks[chosen], sums[chosen], allowed[chosen])
        return strength

    def _by_scores(self, sums: Floats) -> Mask:
        return np.asarray(2 * sums[:, self._classes + SCORED] > sums[:, : self._classes].sum(1))

    def _weigh_scores(self, sums: Floats) -> tuple[Floats, Floats]:
        shares, values = shares_of(sums[:, : self._classes])[0], sums[:, self._classes :]
        means = values[:, RESIDUALS] / values[:, [SCORED]]
        return self._residuals.doubt.weigh(means, shares, values[:, SCORED])

    def _of_scores(self, looks: Looks, sums: Floats, allowed: Floats) -> Floats:
        model, jump = self._residuals, self._residuals.doubt.jump
        squares, variance = self._weigh_scores(sums)
        net = np.sqrt(np.maximum(squares - model.size * variance, 0))

        def case(distance: Floats, surprise: Floats) -> Floats:
            # Hotelling's statistic, brought to the scale of a chi-square as Wilks's is.
            freedom = model.rows - model.size
            statistic = freedom * np.log1p((distance**2 / variance + model.size) / freedom)
            # A few rare rows in a short window are not normal; Bennett's rate covers them.
            pull = jump * distance
            bennett = ((1 + pull) * np.log1p(pull) - pull) / jump**2 / variance
            normal = statistic / _chi_square(surprise, model.size)
            return np.asarray(np.minimum(normal, bennett / critical_value(surprise)))

        return _weigh(looks, case, net, allowed)

    def _of_classes(self, looks: Looks, sums: Floats, allowed: Floats) -> Floats:
        shares, rows = shares_of(sums[:, : self._classes])
        freedom = min(self._classes - 1, MAX_CLASSES) or 1
        # The reference's own mix is one candidate, so it bounds the best.
        usual = self._baseline.shares + 1e-9
        bound = 2 * rows[:, 0] * (shares * np.log(np.maximum(shares, 1e-9) / usual)).sum(axis=1)
        strength = np.zeros(len(looks))
        if (odd := bound > (0 if looks.holding else _chi_square(looks.surprise, freedom))).any():
            fit = fit_mixture(sums[odd, : self._classes], self._baseline)
            variance = 1 / rows[odd, 0] + fit.error
            strength[odd] = _weigh(
                looks[odd],
                lambda distance, surprise: distance**2 / variance / _chi_square(surprise, freedom),
                np.sqrt(2 * fit.divergence),
                allowed[odd],
            )
        return strength


def _weigh(
    looks: Looks, case: Callable[[Floats, Floats], Floats], distance: Floats, allowed: Floats
) -> Floats:
    """The same three bars as for a share: to hold, to pass the tolerance, and to differ at all."""
    if looks.holding:
        return case(np.maximum(distance - allowed / 2, 0), np.full(len(looks), HOLD_SURPRISE))
    beyond = case(np.maximum(distance - allowed, 0), looks.surprise - EDGE)
    return np.asarray(np.minimum(beyond, case(distance, looks.surprise)))


def _chi_square(surprise: Floats, freedom: int) -> Floats:
    """Wilson and Hilferty's quantile, which errs upwards this far out."""
    spread = 2 / (9 * freedom)
    return np.asarray(freedom * (1 - spread + np.sqrt(2 * critical_value(surprise) * spread)) ** 3)
