"""Turns a row's scores into residuals, whose mean is zero for every true class.

No change of crowd can then move their mean, while nearly any change to the inputs or the model
does. They have unit variance and bounded length, so one threshold serves for every model.
"""

import numpy as np
from numpy.typing import NDArray

from monitoring.detection.baseline import Baseline
from monitoring.detection.looks import Floats
from monitoring.log import MISSING, Log
from monitoring.subjects import design_effect

Singles = NDArray[np.float32]
Codes = NDArray[np.int32]

FEWEST_ROWS, MOST_ROWS = 50, 20_000
ROWS_PER_FEATURE = 12
MOST_COMPONENTS = 12
MOST_OFFSETS = 1_000
SCORE_FLOOR = 1e-3
"""Differences between smaller scores are played down, so that rounding them changes nothing."""
LEAST_SPREAD, LEAST_VARIANCE = 0.02, 0.02
PRIOR_ROWS = 2.0
GUESSED_LABELS = 30
"""What a class's rows are worth when their labels had to be drawn from the scores."""


def scored(log: Log) -> NDArray[np.bool_]:
    if log.scores is None:
        return np.zeros(len(log), np.bool_)
    return np.asarray((log.predicted != MISSING) & ~np.isnan(log.scores[:, 0]))


class Residuals:
    """Fitted to the scored rows of a reference. With too few of them, `size` is 0."""

    def __init__(self, reference: Log, baseline: Baseline) -> None:
        log = reference[scored(reference)]
        log = log[:: -(-len(log) // MOST_ROWS) or 1]
        self.size, self.rows = 0, len(log)
        if log.scores is None or len(log) < FEWEST_ROWS or len(log.classes) < 2:
            return
        self.confidence = float(log.scores.max(axis=1).mean())
        order = np.argsort(np.argsort(-baseline.shares - baseline.truth, kind="stable"))
        self._slot = np.minimum(order, MOST_OFFSETS - 1).astype(np.int32)
        if self._fit_features(log.scores, log.predicted):
            self._fit_offsets(log, self._features(log.scores, log.predicted))

    def of(self, scores: Singles, predicted: Codes) -> Singles:
        offsets = self._offsets.take(self._slot[predicted], axis=0)
        return np.asarray((self._features(scores, predicted) - offsets) @ self._rotation)

    def _raw(self, scores: Singles, predicted: Codes) -> Singles:
        """Five measures of how decided the scores are, and the pattern of the losing ones."""
        by_class = np.ascontiguousarray(scores.T)
        logs = np.log(by_class + np.float32(SCORE_FLOOR))
        own = predicted, np.arange(len(predicted))
        doubt = np.log(np.maximum(1 - by_class[own], 0) + np.float32(SCORE_FLOOR))
        measures = [doubt, logs.mean(axis=0), (by_class * logs).sum(axis=0), logs.std(axis=0)]
        logs[own] = -np.inf
        measures.append(logs.max(axis=0))
        logs -= self._typical[:, None]
        logs[own] = 0
        return np.asarray(np.vstack([*measures, self._components @ logs]).T)

    def _features(self, scores: Singles, predicted: Codes) -> Singles:
        features = self._raw(scores, predicted) @ self._whitening
        features -= self._centres.take(self._slot[predicted], axis=0)
        lengths = np.sqrt(np.einsum("ij,ij->i", features, features))
        features /= np.maximum(lengths / self._longest, 1)[:, None]
        return features

    def _fit_features(self, scores: Singles, predicted: Codes) -> bool:
        logs = np.log(scores + np.float32(SCORE_FLOOR))
        self._typical = logs.mean(axis=0)
        most = min(MOST_COMPONENTS, max(len(scores) // ROWS_PER_FEATURE - 5, 0))
        self._components = _principal_components(logs - self._typical, most)
        raw, slot = self._raw(scores, predicted).astype(np.float64), self._slot[predicted]
        rows = np.bincount(slot, minlength=self._slot.max() + 1)[:, None]
        centres = raw.mean(axis=0) + _sums_by(slot, raw - raw.mean(axis=0), len(rows)) / (rows + 10)
        centred = raw - centres[slot]
        spread = np.maximum(centred.std(axis=0), LEAST_SPREAD)
        variances, axes = np.linalg.eigh(np.cov((centred / spread).T))
        kept = variances > LEAST_VARIANCE
        whitening = axes[:, kept] / np.sqrt(variances[kept]) / spread[:, None]
        self._whitening = whitening.astype(np.float32)
        self._centres = (centres @ whitening).astype(np.float32)
        self._longest = np.float32(np.sqrt(kept.sum()) + 1)
        return bool(kept.any())

    def _fit_offsets(self, log: Log, features: Singles) -> None:
        """Find the offset for each predicted class that leaves every true class a mean of zero.

        This is ridge regression on the predicted class, with the true class as its instrument.
        """
        labels, guessed = _labels(log)
        true, predicted, slots = self._slot[labels], self._slot[log.predicted], len(self._centres)
        pairs = np.bincount(true * slots + predicted, minlength=slots**2).reshape(slots, slots)
        rows = np.maximum(pairs.sum(axis=1, keepdims=True), 1)
        confusion = pairs / rows
        doubt = np.linalg.inv(pairs.T @ confusion + PRIOR_ROWS * np.eye(slots))
        offsets = doubt @ (confusion.T @ _sums_by(true, features, slots))
        left = features - offsets[predicted]
        offsets, left = offsets + left.mean(axis=0), left - left.mean(axis=0)

        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(left.T)))
        fitted = min(slots - PRIOR_ROWS * np.trace(doubt), len(log) / 2)
        overfit = (len(log) + fitted) / (len(log) - fitted)
        rotation = axes / np.sqrt(np.maximum(variances, 0.25) * overfit)
        # No offset can cancel a class that is hardly ever predicted, so its direction is dropped.
        means = _sums_by(true, left @ rotation, slots) / rows
        sizes, directions = np.linalg.svd(means * np.sqrt(rows) * (rows >= 20))[1:]
        stubborn = np.count_nonzero(sizes**2 > len(axes) + np.count_nonzero(rows >= 20))
        rotation = rotation @ directions[min(stubborn, len(axes) // 2) :].T

        self._offsets, self._rotation = offsets.astype(np.float32), rotation.astype(np.float32)
        self.size = rotation.shape[1]
        residuals = left @ rotation
        self.reach = max(float(np.quantile(np.linalg.norm(residuals, axis=1), 0.995)), 1.0)
        """How long a row's residuals get."""
        dependence = design_effect(log, residuals)
        self.error = dependence / len(log)
        """The variance of each residual's mean, which is only as exact as the reference."""
        self.class_error = 1.5 * dependence * doubt.diagonal()[self._slot]
        """What that grows by, times the square of the change in a class's share."""
        self.class_error += guessed / GUESSED_LABELS


def _labels(log: Log) -> tuple[Codes, float]:
    """The true classes, drawn from the scores where they are not known; and that share."""
    assert log.scores is not None
    draws = np.random.default_rng(0).random((len(log), 1))
    drawn = np.minimum((log.scores.cumsum(axis=1) < draws).sum(axis=1), len(log.classes) - 1)
    known = np.full(len(log), MISSING) if log.label is None else log.label
    missing = known == MISSING
    return np.where(missing, drawn, known).astype(np.int32), float(missing.mean())


def _principal_components(centred: Singles, most: int) -> Singles:
    """By subspace iteration, which is exact for few classes and quick for thousands."""
    basis = np.random.default_rng(0).standard_normal((centred.shape[1], most), np.float32)
    if most >= centred.shape[1]:
        return np.eye(centred.shape[1], dtype=np.float32)
    for _ in range(4):
        basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
    return basis.T


def _sums_by(codes: Codes, values: NDArray[np.floating], size: int) -> Floats:
    return np.column_stack([np.bincount(codes, column, size) for column in values.T])
