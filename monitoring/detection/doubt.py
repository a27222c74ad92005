"""How far a healthy window's mean residual may stray from zero, given its rows and its crowd."""

import numpy as np
from numpy.typing import NDArray

from monitoring.detection.looks import Floats
from monitoring.log import Log
from monitoring.subjects import design_effect

MANY_CLASSES, FEW_ROWS = 32, 20
REPEATS = 2.0
"""A reference's rows count half, as held-out sets and traffic both have unnamed near-copies."""
SLACK = 1.15
"""The tails that decide are further out than any reference can show."""


class Doubt:
    """Fitted to a labelled reference's own residuals.

    `offsets` is the variance that a unit change in each predicted class's share brings with it.
    """

    def __init__(self, residuals: Floats, log: Log, *, offsets: Floats) -> None:
        assert log.label is not None
        size, dependence = len(log.classes), REPEATS * design_effect(log, residuals)
        rows = np.bincount(log.label, minlength=size)
        self.jump = _jump(residuals)
        """The residuals' tails are taken to be those of a Poisson process with jumps this long."""
        self._usual = np.bincount(log.predicted, minlength=size) / len(log)
        self._leftover = sums_by(log.label, residuals, size) / np.maximum(rows, 1)[:, None]
        self._spread = _spreads(residuals - self._leftover[log.label], log.label, rows)
        self._overall = dependence / len(log)
        self._by_prediction = 1.5 * dependence * offsets * np.sqrt(self._spread)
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
        risen = np.square(np.clip(moved / self._recall, 0, 1))
        wider = self._spread - 1
        noise = SLACK * (1 + np.maximum(risen @ wider, hidden * wider[best])) / rows
        error = np.square(moved) @ self._by_prediction + hidden * self._by_truth[best]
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
    return np.maximum(spreads, 1)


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
