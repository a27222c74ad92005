"""How far a window's outputs lie from every mix of the reference's true classes."""

import numpy as np

from monitoring.detection.baseline import Baseline
from monitoring.detection.evidence import needed, shares_of
from monitoring.detection.looks import Floats, Looks, Mask
from monitoring.detection.mixture import MOST_CLASSES, fit_mixture
from monitoring.detection.residuals import Residuals
from monitoring.detection.windows import RESIDUALS, SCORED
from monitoring.tolerances import Tolerances

HOLD_Z = 3.0


class Misfit:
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
        least = 0 if looks.holding else 2 * looks.surprise.min() + self._residuals.size
        return np.asarray(squares >= least * values[:, SCORED])

    def distance(self, sums: Floats) -> Floats:
        by_scores = self._by_scores(sums)
        distance = np.zeros(len(sums))
        distance[by_scores] = self._mean_residual(sums[by_scores])
        if self._baseline.has_labels and not by_scores.all():
            fit = fit_mixture(sums[~by_scores, : self._classes], self._baseline)
            distance[~by_scores] = np.sqrt(2 * fit.divergence)
        return distance

    def strength(self, looks: Looks, sums: Floats, *, beyond: Floats | float = 0.0) -> Floats:
        """The case that the distance is over the tolerance, and over `beyond`."""
        allowed = np.maximum(beyond, np.full(len(looks), self._tolerance)) / (1 + looks.holding)
        strength = np.zeros(len(looks))
        if (chosen := self._by_scores(sums)).any():
            strength[chosen] = self._of_scores(looks[chosen], sums[chosen], allowed[chosen])
        if self._baseline.has_labels and (chosen := ~chosen).any():
            strength[chosen] = self._of_classes(looks[chosen], sums[chosen], allowed[chosen])
        return strength

    def _by_scores(self, sums: Floats) -> Mask:
        return np.asarray(2 * sums[:, self._classes + SCORED] > sums[:, : self._classes].sum(1))

    def _mean_residual(self, sums: Floats) -> Floats:
        values = sums[:, self._classes :]
        return np.asarray(np.linalg.norm(values[:, RESIDUALS], axis=1) / values[:, SCORED])

    def _of_scores(self, looks: Looks, sums: Floats, allowed: Floats) -> Floats:
        model = self._residuals
        moved = np.square(shares_of(sums[:, : self._classes])[0] - self._baseline.shares)
        # Some classes' residuals vary more than the average, so a changed crowd is noisier.
        noise = (1 + 2 * moved.sum(axis=1)) / sums[:, self._classes + SCORED]
        variance = noise + model.error + moved @ model.class_error
        distance = self._mean_residual(sums)
        net = np.sqrt(np.maximum(distance**2 - model.size * variance, 0))
        net = np.maximum(net - allowed, 0)
        # Hotelling's statistic, brought to the scale of a chi-square as Wilks's is.
        freedom = model.rows - model.size
        statistic = freedom * np.log1p((net**2 / variance + model.size) / freedom)
        strength = statistic / _chi_square(looks, model.size)
        if looks.holding:
            return np.asarray(strength)
        # A few rare rows in a short window are not normal; Bennett's inequality covers them.
        pull = model.reach * net
        bennett = ((1 + pull) * np.log1p(pull) - pull) / model.reach**2 / variance
        return np.asarray(np.minimum(strength, bennett / needed(looks.surprise)))

    def _of_classes(self, looks: Looks, sums: Floats, allowed: Floats) -> Floats:
        shares, rows = shares_of(sums[:, : self._classes])
        bar = _chi_square(looks, min(self._classes - 1, MOST_CLASSES) or 1)
        # The reference's own mix is one candidate, so it bounds the best.
        usual = self._baseline.shares + 1e-9
        bound = 2 * rows[:, 0] * (shares * np.log(np.maximum(shares, 1e-9) / usual)).sum(axis=1)
        strength = np.zeros(len(looks))
        if (odd := bound > bar).any():
            fit = fit_mixture(sums[odd, : self._classes], self._baseline)
            net = np.maximum(np.sqrt(2 * fit.divergence) - allowed[odd], 0)
            strength[odd] = net**2 / (1 / rows[odd, 0] + fit.error) / bar[odd]
        return strength


def _chi_square(looks: Looks, freedom: int) -> Floats:
    """Wilson and Hilferty's quantile, which errs upwards this far out."""
    z = np.full(len(looks), HOLD_Z) if looks.holding else np.sqrt(2 * needed(looks.surprise))
    spread = 2 / (9 * freedom)
    return np.asarray(freedom * (1 - spread + z * np.sqrt(spread)) ** 3)
