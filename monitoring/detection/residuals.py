"""Turns a row's scores into residuals, whose mean is zero for every true class.

Label shift cannot then move their mean, while nearly any change to the inputs or the model does.
They have unit variance and bounded length, so one threshold serves for every model.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from evenhand.core.categorical import MISSING
from evenhand.core.prediction_log import PredictionLog
from evenhand.monitoring.detection.reference import ReferenceStatistics
from evenhand.monitoring.detection.residual_variance import ResidualVariance, sums_by

type Floats32 = NDArray[np.float32]
type ClassCodes = NDArray[np.int32]

MIN_ROWS, MAX_ROWS = 50, 20_000
MAX_COMPONENTS, ROWS_PER_COMPONENT = 12, 30
MAX_CROSSED, ROWS_PER_PRODUCT = 6, 40
MAX_OFFSETS, MAX_FULL_COVARIANCE = 1_000, 128
SCORE_FLOOR = 1e-3
"""Differences between smaller scores are played down, so that rounding them changes nothing."""
MIN_SPREAD, MIN_VARIANCE = 0.02, 0.02
PRIOR_ROWS = 2.0
IMPUTED_CLASS_ROWS = 30
"""A class's effective sample size when its labels had to be drawn from the scores."""


def scored(log: PredictionLog) -> NDArray[np.bool_]:
    """Which rows were answered and have scores."""
    if log.scores is None:
        return np.zeros(len(log), np.bool_)
    return np.asarray((log.predicted != MISSING) & ~np.isnan(log.scores[:, 0]))


class ResidualModel:
    """Turns scores into numbers whose mean moves when the model changes, but not the class mix.

    It is fitted to the scored rows of a reference. `size` is the number of residuals in a row, and
    is 0 if the reference has too few such rows.
    """

    def __init__(self, reference: PredictionLog, statistics: ReferenceStatistics) -> None:
        log = reference[scored(reference)]
        log = log[:: -(-len(log) // MAX_ROWS) or 1]
        self.size, self.rows, self.mean_confidence = 0, len(log), 0.0
        if log.scores is None or len(log) < MIN_ROWS or len(log.classes) < 2:
            return
        self.mean_confidence = float(log.scores[np.arange(len(log)), log.predicted].mean())
        frequency = statistics.predicted_shares + statistics.true_shares
        order = np.argsort(np.argsort(-frequency, kind="stable"))
        self._slot = np.minimum(order, MAX_OFFSETS - 1).astype(np.int32)
        # With many classes the components overfit their rows, so a fifth is set aside to fit them.
        held_out = np.arange(len(log)) % 5 == 0
        many = len(log.classes) ** 2 > len(log)
        self._fit_components(log.scores[held_out] if many else log.scores, len(log))
        log = log[~held_out] if many else log
        self.rows = len(log)
        assert log.scores is not None
        if self._fit_features(log.scores, log.predicted):
            self._fit_offsets(log, self._features(log.scores, log.predicted))

    def transform(self, scores: Floats32, predicted: ClassCodes) -> Floats32:
        offsets = self._offsets.take(self._slot[predicted], axis=0)
        return np.asarray((self._features(scores, predicted) - offsets) @ self._rotation)

    def _raw_features(self, scores: Floats32, predicted: ClassCodes) -> Floats32:
        """Measures of confidence, components of the losing scores, and products of components."""
        by_class = np.ascontiguousarray(scores.T)
        logs = np.log(by_class + np.float32(SCORE_FLOOR))
        own = predicted, np.arange(len(predicted))
        log_error = np.log(np.maximum(1 - by_class[own], 0) + np.float32(SCORE_FLOOR))
        measures = [log_error, logs.mean(axis=0), (by_class * logs).sum(axis=0), logs.std(axis=0)]
        centred = logs - self._mean_logs[:, None]
        # Products of roots have far lighter tails than the products themselves.
        leading = self._components[: self._crossed] @ centred
        roots = np.copysign(np.sqrt(np.abs(leading)), leading)
        products = [roots[place:] * root for place, root in enumerate(roots)]
        logs[own], centred[own] = -np.inf, 0
        losing = [logs.max(axis=0), self._components @ centred]
        return np.asarray(np.vstack([*measures, *losing, *products]).T)

    def _features(self, scores: Floats32, predicted: ClassCodes) -> Floats32:
        features: Floats32 = self._raw_features(scores, predicted) @ self._whitening
        features -= self._centres.take(self._slot[predicted], axis=0)
        lengths = np.sqrt(np.einsum("ij,ij->i", features, features))
        features /= np.maximum(lengths / self._max_length, 1)[:, None]
        return features

    def _fit_components(self, scores: Floats32, rows: int) -> None:
        logs = np.log(scores + np.float32(SCORE_FLOOR))
        self._mean_logs = logs.mean(axis=0)
        self._crossed = min(MAX_CROSSED, int(np.sqrt(rows / ROWS_PER_PRODUCT)))
        count = min(MAX_COMPONENTS, rows // ROWS_PER_COMPONENT, scores.shape[1] - 1)
        logs -= self._mean_logs
        logs -= logs.mean(axis=1, keepdims=True)
        self._components = _principal_components(logs, count)

    def _fit_features(self, scores: Floats32, predicted: ClassCodes) -> bool:
        raw, slot = self._raw_features(scores, predicted).astype(np.float64), self._slot[predicted]
        rows = np.bincount(slot, minlength=self._slot.max() + 1)[:, None]
        centres = raw.mean(axis=0) + sums_by(slot, raw - raw.mean(axis=0), len(rows)) / (rows + 10)
        centred = raw - centres[slot]
        spread = np.maximum(centred.std(axis=0), MIN_SPREAD)
        variances, axes = np.linalg.eigh(np.cov((centred / spread).T))
        kept = variances > MIN_VARIANCE
        whitening = axes[:, kept] / np.sqrt(variances[kept]) / spread[:, None]
        self._whitening = whitening.astype(np.float32)
        self._centres = (centres @ whitening).astype(np.float32)
        self._max_length = np.float32(np.sqrt(kept.sum()) + 1)
        return bool(kept.any())

    def _fit_offsets(self, log: PredictionLog, features: Floats32) -> None:
        """Find the offset for each predicted class that leaves every true class a mean of zero.

        This is ridge regression on the predicted class, with the true class as its instrument.
        """
        labels, imputed = _imputed_labels(log)
        true, predicted, slots = self._slot[labels], self._slot[log.predicted], len(self._centres)
        pairs = np.bincount(true * slots + predicted, minlength=slots**2).reshape(slots, slots)
        rows = np.maximum(pairs.sum(axis=1, keepdims=True), 1)
        confusion = pairs / rows
        posterior = np.linalg.inv(pairs.T @ confusion + PRIOR_ROWS * np.eye(slots))
        offsets = posterior @ (confusion.T @ sums_by(true, features, slots))
        remainder = features - offsets[predicted]
        offsets, remainder = offsets + remainder.mean(axis=0), remainder - remainder.mean(axis=0)

        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(remainder.T)))
        fitted = min(slots - PRIOR_ROWS * np.trace(posterior), len(log) / 2)
        overfit = (len(log) + fitted) / (len(log) - fitted)
        rotation = axes / np.sqrt(np.maximum(variances, 0.25) * overfit)
        self._offsets, self._rotation = offsets.astype(np.float32), rotation.astype(np.float32)
        self.size = rotation.shape[1]
        residuals = remainder @ rotation
        posterior += np.eye(slots) * imputed / IMPUTED_CLASS_ROWS
        columns = self._slot if slots > MAX_FULL_COVARIANCE else self._slot[:, None]
        self.variance = ResidualVariance(
            residuals, replace(log, label=labels), offset_covariance=posterior[self._slot, columns]
        )


def _imputed_labels(log: PredictionLog) -> tuple[ClassCodes, float]:
    """The true classes, drawn from the scores where unknown, and the share that was drawn."""
    assert log.scores is not None
    draws = np.random.default_rng(0).random((len(log), 1))
    drawn = np.minimum((log.scores.cumsum(axis=1) < draws).sum(axis=1), len(log.classes) - 1)
    known = np.full(len(log), MISSING) if log.label is None else log.label
    missing = known == MISSING
    return np.where(missing, drawn, known).astype(np.int32), float(missing.mean())


def _principal_components(centred: Floats32, count: int) -> Floats32:
    """The largest first. By subspace iteration, which is quick for thousands of classes."""
    basis = np.random.default_rng(0).standard_normal((centred.shape[1], count), np.float32)
    for _ in range(4):
        basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
    return np.asarray(np.linalg.svd(centred @ basis, full_matrices=False)[2] @ basis.T)
