"""Calibrates a network's probabilities on validation data."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from evenhand.service.model.artefact import TemperatureScaling

TEMPERATURES = 0.05, 100.0


def calibrate(logits: NDArray[np.float32], labels: NDArray[np.int32]) -> TemperatureScaling:
    """Temperature scaling (Guo et al. 2017), which changes no prediction.

    The targets are softened by one imagined mistake, as in Platt scaling, so that a small
    validation set with no mistakes does not make every score 0 or 1.
    """
    rows = np.arange(len(labels))
    smoothing = 1 / (len(labels) + 2)

    def loss(log_temperature: float) -> float:
        log_scores = log_softmax(logits.astype(np.float64) / np.exp(log_temperature), axis=1)
        return float(
            -(1 - smoothing) * log_scores[rows, labels].mean() - smoothing * log_scores.mean()
        )

    found = minimize_scalar(loss, bounds=np.log(TEMPERATURES), method="bounded")
    return TemperatureScaling(temperature=round(float(np.exp(found.x)), 4))
