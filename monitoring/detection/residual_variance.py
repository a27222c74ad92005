"""How far a healthy window's mean residual may stray from zero, given its rows and its crowd."""

import numpy as np
from numpy.typing import NDArray

from evenhand.core.prediction_log import PredictionLog
from evenhand.monitoring.detection.looks import Floats
from evenhand.monitoring.detection.subjects import design_effect

MANY_CLASSES, FEW_ROWS = 32, 20
REPEATS_FROM = 4_000
"""Rows count less as a reference nears this size, and then half: data has unnamed near-copies."""
SLACK = 1.15
"""The tails that decide are further out than any reference can show."""


class ResidualVariance:
    """Fitted to a labelled reference's own residuals.

    `offsets` is the covariance of the predicted classes' offsets; for many, just its diagonal.
    """

    def __init__(self, residuals: Floats, log: PredictionLog, *, offsets: Floats) -> None:
        assert log.label is not None
        size = len(log.classes)
        dependence = design_effect(log, residuals) * (1 + min(len(log) / REPEATS_FROM, 1))
        rows = np.bincount(log.label, minlength=size)
        self.jump = _jump(residuals)
        """The residuals' tails are taken to be those of a Poisson process with jumps this long."""
        self._usual = np.bincount(log.predicted, minlength=size) / len(log)
        self._leftover = sums_by(log.label, residuals, size) / np.maximum(rows, 1)[:, None]
        self._spread = _spreads(residuals - self._leftover[log.label], log.label, rows)
        self._overall = dependence / len(log)
        scale = np.sqrt(dependence * self._spread)
        self._by_prediction = offsets * (scale * scale[:, None] if offsets.ndim == 2 else scale**2)
        self._by_truth = dependence * self._spread / np.maximum(rows, 1)

        right = log.label == log.predicted
        recall = np.bincount(log.label, right, size) / np.maximum(rows, 1)
        self._recall = np.maximum(recall, right.mean() / 2)
        # Among hundreds of thin classes, one that might never be found would explain anything.
        presumed = right.mean() / 4 * (size > MANY_CLASSES) * (rows < FEW_ROWS)
        self._least_recall = np.maximum(recall - 1 / np.sqrt(rows + 1), presumed + 1e-6)

    def weigh(self, means: Floats, shares: Floats, rows: Floats) -> tuple[Floats, Floats]:
        """Each mean's squared length, and the variance of each of its entries if all is well.

        The offsets do not wholly cancel a class that is thin or seldom predicted, so the length
        leaves out what more of any one such class could account for.
        """
        along = means @ self._leftover.T
        sizes = np.square(self._leftover).sum(axis=1) + 1e-12
        part = np.clip(along / sizes, 0, np.minimum((shares + 1e-6) / self._least_recall, 1))
        explained = part * (2 * along - part * sizes)
        looks, best = np.arange(len(means)), explained.argmax(axis=1)
        # A leftover that is next to nothing says nothing of how common its class is.
        hidden = part[looks, best] ** 2 * np.minimum(sizes[best], 1)

        moved = shares - self._usual
        risen = np.clip(moved / self._recall, 0, 1)
        risen *= np.minimum(2 * risen, 1)  # Small rises are mostly the window's own noise.
        wider = self._spread - 1
        noise = SLACK * (1 + np.maximum(risen @ wider, hidden * wider[best])) / rows
        error = hidden * self._by_truth[best]
        if self._by_prediction.ndim == 2:
            error += np.einsum("ij,ij->i", moved @ self._by_prediction, moved)
        else:
            error += np.square(moved) @ self._by_prediction
        squares = np.square(means).sum(axis=1) - explained[looks, best]
        return np.maximum(squares, 0), noise + self._overall + error


def _spreads(centred: Floats, label: NDArray[np.int32], rows: NDArray[np.intp]) -> Floats:
    """How much more each class's rows vary than all do, as Satterthwaite's tr(Σ²) / tr(Σ)."""
    spreads = np.full(len(rows), 2.0)
    for code in np.flatnonzero(rows >= 5):
        own = centred[label == code]
        squares = np.square(own).sum(axis=1)
        pairs = np.square(own.T @ own).sum() - np.square(squares).sum()
        spreads[code] = pairs / (len(own) - 1) / (squares.sum() + 1e-12)
    return spreads.clip(min=1)


def _jump(residuals: Floats) -> float:
    """The shortest jump with enough skewness and kurtosis, towards any of the longest rows."""
    longest = residuals[np.argsort(-np.linalg.norm(residuals, axis=1))[:128]]
    along = residuals @ (longest / (np.linalg.norm(longest, axis=1, keepdims=True) + 1e-9)).T
    squares = along * along
    variance = np.maximum(squares.mean(axis=0), 0.25)
    skewness = (squares * along).mean(axis=0) / variance
    kurtosis = (squares * squares).mean(axis=0) / variance - 3 * variance
    return float(max(skewness.max(), np.sqrt(max(kurtosis.max(), 1.0))))


def sums_by(codes: NDArray[np.int32], values: NDArray[np.floating], size: int) -> Floats:
    return np.column_stack([np.bincount(codes, column, size) for column in values.T])
