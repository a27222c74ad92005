"""The accuracy that a healthy model has on the present mix of true classes, without labels."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from evenhand.core.prediction_log import PredictionLog, concatenate
from evenhand.monitoring.detection.arrays import Floats
from evenhand.monitoring.detection.mixture import fit_mixture
from evenhand.monitoring.detection.reference import MIN_ROWS, ReferenceStatistics, class_counts
from evenhand.monitoring.detection.residuals import scored

ESTIMATE_ROWS = 2_048
MAX_CALIBRATION_SCORES = 200_000
CALIBRATION_STEPS, EM_ITERATIONS = 30, 100
PRIOR_ROWS = 2.0
"""For each class, this many rows draw a fitted figure towards the reference's."""
MIN_SCORE = 1e-6


class CrowdAccuracy:
    """Estimates accuracy under label shift, from the scores of the latest rows.

    It calibrates the scores on the reference with a temperature and a bias for each class, fits the
    mix of true classes by maximum likelihood (Alexandari, Kundaje and Shrikumar, 2020), and
    averages the probability that each prediction is right. Without scores, it weights the
    reference's recalls by the mix.
    """

    def __init__(self, log: PredictionLog, reference: ReferenceStatistics) -> None:
        self._reference = reference
        log = log[scored(log)].labelled()
        self._calibration_rows = log[:: len(log) * len(log.classes) // MAX_CALIBRATION_SCORES + 1]
        self.latest = PredictionLog(log.classes, log.predicted[:0])

    def add(self, log: PredictionLog) -> None:
        new = PredictionLog(log.classes, log.predicted, log.scores)[-ESTIMATE_ROWS:]
        self.latest = concatenate([self.latest, new])[-ESTIMATE_ROWS:]

    def estimate(self, counts: Floats) -> float:
        """For the latest rows, which have these counts of predicted classes."""
        log = self.latest[-int(counts.sum()) :]
        log = log[scored(log)]
        if min(len(log), len(self._calibration_rows)) < MIN_ROWS:
            mix = fit_mixture(counts[None], self._reference).mix[0]
            labels = self._reference.effective_labels
            wrong = labels * self._reference.error_rates + PRIOR_ROWS * (
                1 - self._reference.accuracy
            )
            return float(1 - mix @ (wrong / (labels + PRIOR_ROWS)))
        scale, odds, usual_mix, overconfidence = self._calibration
        posterior = _posterior(_logs(log), scale, odds)
        prior_rows, weights = PRIOR_ROWS * len(odds), np.ones(len(odds))
        for _ in range(EM_ITERATIONS):
            rows = weights * (1 / (posterior @ weights) @ posterior)
            weights = (rows / usual_mix + prior_rows) / (len(log) + prior_rows)
        chosen = posterior[np.arange(len(log)), log.predicted] * weights[log.predicted]
        return float((chosen / (posterior @ weights)).mean() - overconfidence)

    @cached_property
    def _calibration(self) -> tuple[float, Floats, Floats, float]:
        """The inverse temperature, each class's odds, the mix, and the remaining overconfidence."""
        log = self._calibration_rows
        logs, each = _logs(log), np.arange(len(log))
        labels = class_counts(log)[1]
        scale, odds = 1.0, np.ones(len(labels))
        for _ in range(CALIBRATION_STEPS):
            expected = _posterior(logs, scale, odds).sum(axis=0)
            odds *= (labels + PRIOR_ROWS / 4) / (expected + PRIOR_ROWS / 4 * odds)
            posterior = _posterior(logs, scale, odds)
            mean = (posterior * logs).sum(axis=1)
            curvature = (posterior * logs**2).sum() - mean @ mean
            newton_step = (logs[each, log.label] - mean).sum() / (curvature + 1e-9)
            scale = float(np.clip(scale + newton_step, scale / 1.5, scale * 1.5))
        posterior = _posterior(logs, scale, odds)
        overconfidence = float(posterior[each, log.predicted].mean()) - self._reference.accuracy
        return scale, odds, posterior.mean(axis=0) + 1e-12, overconfidence


def _logs(log: PredictionLog) -> NDArray[np.float64]:
    assert log.scores is not None
    logs = np.log(log.scores.astype(np.float64) + MIN_SCORE)
    return np.asarray(logs - logs.max(axis=1, keepdims=True))


def _posterior(logs: Floats, scale: float, odds: Floats) -> Floats:
    unnormalised = np.exp(scale * logs) * odds
    return np.asarray(unnormalised / unnormalised.sum(axis=1, keepdims=True))
