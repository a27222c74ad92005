"""Estimates, without labels, how much accuracy a change of the outputs has cost."""

from dataclasses import dataclass

import numpy as np

from evenhand.core.prediction_log import PredictionLog
from evenhand.core.schemas.alerts import Loss
from evenhand.monitoring.detection.arrays import Floats
from evenhand.monitoring.detection.label_shift import Misfit
from evenhand.monitoring.detection.prefix_sums import CONFIDENCE, SCORED
from evenhand.monitoring.detection.proportions import denoised_change, shares_of
from evenhand.monitoring.detection.reference import ReferenceStatistics
from evenhand.monitoring.detection.residual_variance import NEAR_DUPLICATE_ROWS, jump_length
from evenhand.monitoring.detection.residuals import MIN_SPREAD, ClassCodes, scored

PRIOR_ROWS = 5.0
"""A class's mean is drawn towards the mean of all by this many rows."""
MOVED_PER_DISTANCE = 0.5
"""A fault moves at most this share of predictions for each unit of misfit."""
LOSS_PER_CONFIDENCE = 0.5
LOSS_PER_CONFIDENCE_RISE = 3.0
"""What the upper bound allows where the model has grown more confident."""
LOSS_PER_DISTANCE = 0.03
"""As a share of the model's lead over chance."""
USUAL_DISTANCE, DISTANCE_PER_SHIFT, MAX_USUAL_DISTANCE = 0.3, 7.0, 2.0
"""The misfit that goes with a shift of class shares and confidence. More is of an unknown kind."""
UNEXPLAINED_LOSS_PER_DISTANCE = 0.5
"""What the upper bound allows for such misfit, as a share of the lead over chance."""
CROWD_NOISE = 4.0
"""A crowd differs from the baseline's beyond this many times their sampling variance."""
RANGE_FACTOR, RANGE_ERRORS = 2.0, 2.0
"""The range runs from half the estimate to twice it, and then two standard errors further."""


@dataclass(frozen=True, slots=True)
class LossEstimates:
    """The estimated loss in each of some windows."""

    loss: Floats
    error: Floats
    """The standard error that comes from the window's own rows."""
    fault_share: Floats
    """The part of the change in class shares that is put down to a fault, and not to the crowd."""
    usual_distance: Floats
    """The misfit up to which the estimate can be relied on."""
    lower: Floats
    upper: Floats

    def at(self, index: int) -> Loss:
        loss, lower, upper = (
            round(float(x[index]), 4) for x in (self.loss, self.lower, self.upper)
        )
        return Loss(estimate=loss, lower=lower, upper=upper)


class LossModel:
    """Turns a window's class shares, confidence and misfit into an estimate of the accuracy lost.

    A prediction that a fault takes from a class was right as often as that class's precision. In
    the class that gains it, it is right only by chance. Predictions that keep their class lose in
    proportion to their confidence.
    """

    def __init__(self, log: PredictionLog, reference: ReferenceStatistics) -> None:
        self._reference, self._classes = reference, len(log.classes)
        log = log[scored(log)]
        confidence: Floats = np.zeros(0)
        if log.scores is not None:
            confidence = np.take_along_axis(log.scores, log.predicted[:, None], axis=1)[
                :, 0
            ].astype(float)
        self._confidence = self._means_by(log.predicted, confidence)
        """By predicted class."""
        doubt = self._confidence[log.predicted] - confidence
        self._spread = max(float(doubt.std()), MIN_SPREAD) if len(doubt) else 0.0
        """The standard deviation of the confidence within a predicted class."""
        self._jump = jump_length(doubt[:, None] / self._spread) if len(doubt) else 1.0
        self._precision, self._chance = self._confidence, reference.predicted_shares
        if reference.has_labels:
            labelled = reference.labelled
            assert labelled.label is not None
            right = 1.0 * (labelled.predicted == labelled.label)
            self._precision = self._means_by(labelled.predicted, right)
            self._chance = reference.true_shares

    def estimate(
        self,
        sums: Floats,
        misfit: Misfit,
        past: Floats | None = None,
        *,
        crowd: Floats | None = None,
        fault: bool | None = None,
    ) -> LossEstimates:
        """The loss since the reference, or since the sums in `past`.

        `crowd` has the class counts of a `SettledCrowd`, which replace that baseline's shares.
        `fault` says that all of the change is a fault, or none of it. None leaves it to the misfit.
        """
        shares, rows = shares_of(sums[:, : self._classes])
        rows = np.maximum(rows[:, 0], 1)
        usual = np.broadcast_to(self._reference.predicted_shares, shares.shape)
        usual_noise, baseline_doubt = (
            np.full(len(sums), 1 / self._reference.effective_rows),
            0 * rows,
        )
        if past is not None:
            usual, past_rows = shares_of(past[:, : self._classes])
            usual_noise, baseline_doubt = 1 / past_rows[:, 0], self._doubt(past, usual)
        if crowd is not None:
            usual = crowd_shares(crowd, usual, usual_noise)
        noise = 1 / rows + usual_noise
        has_scores = 2 * sums[:, self._classes + SCORED] > rows
        doubt = (self._doubt(sums, shares) - baseline_doubt) * has_scores

        moved = denoised_change(shares, usual, noise)
        total = np.abs(moved).sum(axis=1) / 2
        # Losses and gains have equal sums, so these are each row's part in the loss.
        worth = np.where(moved < 0, self._precision, self._chance)
        accuracy = usual @ self._precision
        lead = np.maximum(accuracy - usual @ self._chance, 0)
        if_all_fault = np.maximum(-(moved * worth).sum(axis=1), 0)
        if_all_fault += LOSS_PER_CONFIDENCE * np.maximum(doubt, 0)
        if_all_fault += LOSS_PER_DISTANCE * lead * misfit.at_least
        reach = np.where(misfit.scored, MOVED_PER_DISTANCE, 1e9) / np.maximum(total, 1e-9)
        fault_share = np.minimum(reach * misfit.at_least, 1)
        if fault is not None:
            fault_share[:] = fault
        loss = fault_share * if_all_fault
        spread = (usual * worth**2).sum(axis=1) - (usual * worth).sum(axis=1) ** 2
        spread = np.maximum(spread, (lead / 2) ** 2)
        variance = spread + (LOSS_PER_CONFIDENCE * self._spread) ** 2
        error, margin = np.sqrt(variance / rows), RANGE_ERRORS * np.sqrt(variance * noise)

        shift = np.abs(shares - usual).sum(axis=1) / 2
        shift += np.abs(doubt - (shares - usual) @ self._confidence) * has_scores
        usual_distance = np.minimum(USUAL_DISTANCE + DISTANCE_PER_SHIFT * shift, MAX_USUAL_DISTANCE)
        unexplained = np.maximum(misfit.distance - usual_distance, 0)
        at_most = np.minimum(
            reach * np.where(misfit.scored, np.sqrt(misfit.squares), misfit.distance), 1
        )
        upper = np.maximum(RANGE_FACTOR * loss, at_most * if_all_fault) + margin
        upper += UNEXPLAINED_LOSS_PER_DISTANCE * lead * unexplained
        # Cleaner inputs raise the confidence, but so can noise, which the estimate then misses.
        upper += fault_share * LOSS_PER_CONFIDENCE_RISE * np.maximum(-doubt, 0)
        loss = np.minimum(loss, accuracy)
        lower = np.maximum(loss / RANGE_FACTOR - margin, 0) * (
            misfit.distance <= USUAL_DISTANCE + DISTANCE_PER_SHIFT * shift
        )
        upper = np.clip(upper, loss, accuracy)
        return LossEstimates(loss, error, fault_share, usual_distance, lower, upper)

    def confidence_llr(self, sums: Floats, past: Floats) -> Floats:
        """The log-likelihood ratio that the confidence within classes has moved since `past`.

        It is Bernstein's bound, which allows for a skewed confidence.
        """
        (now, rows), (then, past_rows) = (shares_of(of[:, : self._classes]) for of in (sums, past))
        counts = [of[:, self._classes + SCORED] for of in (sums, past)]
        known = (counts[0] == rows[:, 0]) & (counts[1] == past_rows[:, 0]) & (self._spread > 0)
        moved = np.abs(self._doubt(sums, now) - self._doubt(past, then)) / (self._spread or 1)
        variance = sum(1 / np.maximum(count, 1e-9) for count in counts) + 1 / NEAR_DUPLICATE_ROWS
        return np.asarray(known * moved**2 / (2 * variance * (1 + self._jump * moved / 3)))

    def _doubt(self, sums: Floats, shares: Floats) -> Floats:
        """How far the mean confidence is below the reference's for the same predicted classes."""
        values = sums[:, self._classes :]
        confidence = values[:, CONFIDENCE] / np.maximum(values[:, SCORED], 1)
        return np.asarray(shares @ self._confidence - confidence)

    def _means_by(self, codes: ClassCodes, values: Floats) -> Floats:
        mean = values.mean() if len(values) else 1.0
        sums, rows = (np.bincount(codes, weights, self._classes) for weights in (values, None))
        return np.asarray((sums + PRIOR_ROWS * mean) / (rows + PRIOR_ROWS))


def crowd_shares(crowd: Floats, usual: Floats, usual_noise: Floats) -> Floats:
    """A baseline's shares, moved to those of a `SettledCrowd` where they differ beyond noise."""
    shares, rows = shares_of(crowd)
    noise = CROWD_NOISE * (usual_noise + 1 / np.maximum(rows[:, 0], 1))
    return np.asarray(usual + denoised_change(shares, usual, noise) * (rows > 0))
