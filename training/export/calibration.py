"""Calibrates a network's probabilities on validation data, and leaves its decisions as they are."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax

from evenhand.service.model.artefact import Calibration

Floats = NDArray[np.float64]

TEMPERATURES = 0.05, 100.0
BIAS_SPREAD, LOG_SCALE_SPREAD = 1.0, 0.25
"""Standard deviations of the priors that keep a small class near the common temperature."""
MATCH_WEIGHT, MATCH_ROWS = 20.0, 100
"""How hard a class's mean confidence is pulled to its precision: half as hard at this many rows."""
MAX_STEPS = 200


def calibrate(logits: NDArray[np.float32], labels: NDArray[np.int32]) -> Calibration:
    """Vector scaling (Guo et al. 2017): a scale and a bias for each class, around one temperature.

    Balancing shifts the classes' prior, which only a bias can undo. The log loss alone may leave
    one class's answers too confident and another's too timid, so a penalty matches the mean
    confidence of each predicted class to its precision.
    """
    centred = logits.astype(np.float64) - logits.mean(axis=1, keepdims=True)
    rows, classes = centred.shape
    # One imagined mistake, as in Platt scaling, so that a small set with none gives no 0 or 1.
    smoothing = 1 / (rows + 2)
    targets = np.full(centred.shape, smoothing / classes)
    targets[np.arange(rows), labels] += 1 - smoothing
    temperature = _temperature(centred, targets)
    centred /= temperature

    predicted = logits.argmax(axis=1)
    chosen = np.arange(rows), predicted
    # A class that validation lacks keeps the common temperature.
    known = np.bincount(labels, minlength=classes) > 0
    counts = np.bincount(predicted, minlength=classes)
    pull = known * MATCH_WEIGHT / (counts + MATCH_ROWS)
    precisions = np.repeat([LOG_SCALE_SPREAD**-2, BIAS_SPREAD**-2], classes)

    def loss(parameters: Floats) -> tuple[float, Floats]:
        scaled = centred * np.exp(parameters[:classes])
        log_scores = log_softmax(scaled + parameters[classes:], axis=1)
        scores = np.exp(log_scores)
        excess = np.bincount(predicted, scores[chosen] - targets[chosen], classes)
        slope = 2 * (pull * excess)[predicted] * scores[chosen]
        by_logit = scores * (1 - slope[:, None]) - targets
        by_logit[chosen] += slope
        gradient = np.concatenate([(by_logit * scaled).sum(axis=0), by_logit.sum(axis=0)])
        total = -(targets * log_scores).sum() + pull @ excess**2 + precisions @ parameters**2 / 2
        return float(total), (gradient + precisions * parameters) * np.tile(known, 2)

    start, options = np.zeros(2 * classes), {"maxiter": MAX_STEPS, "ftol": 1e-7}
    found = minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x
    return Calibration(
        temperature=temperature,
        scales=tuple(np.exp(found[:classes]).round(4).tolist()),
        biases=tuple(found[classes:].round(4).tolist()),
    )


def _temperature(logits: Floats, targets: Floats) -> float:
    def loss(log_temperature: float) -> float:
        return -float((targets * log_softmax(logits / np.exp(log_temperature), axis=1)).sum())

    found = minimize_scalar(loss, bounds=np.log(TEMPERATURES), method="bounded")
    return round(float(np.exp(found.x)), 4)
