"""Two published estimates of accuracy without labels."""

import numpy as np
from scipy.optimize import linprog

from evenhand.core.prediction_log import PredictionLog


def mean_confidence(log: PredictionLog) -> float:
    return float(log.scores[np.arange(len(log)), log.predicted].mean())


def cot(reference: PredictionLog, log: PredictionLog) -> float:
    """Confidence optimal transport (Lu et al. 2023), to within 0.01 points, on all the rows.

    It is the highest mean score of any assignment of rows to classes in the reference's shares.
    The dual has one price for each class, and cutting planes close in on it from both sides.
    """
    classes = len(log.classes)
    shares = np.bincount(reference.label, minlength=classes) / len(reference)
    objective, bounds = [0] * classes + [1], [(0, 1)] * (classes + 1)
    prices, slopes, heights, lower, upper = np.zeros(classes), [], [], 0.0, 1.0
    while upper - lower > 1e-4:
        gains = log.scores - prices
        value = gains.max(axis=1).mean() + shares @ prices
        slope = shares - np.bincount(gains.argmax(axis=1), minlength=classes) / len(log)
        slopes.append([*slope, -1])
        heights.append(slope @ prices - value)
        lowest = linprog(objective, slopes, heights, bounds=bounds)
        prices, lower, upper = lowest.x[:-1], lowest.fun, min(upper, value)
    return float(upper)
