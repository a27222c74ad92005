"""The mix of true classes that best explains some counts of predicted classes."""

from typing import NamedTuple

import numpy as np

from evenhand.monitoring.detection.baseline import Baseline
from evenhand.monitoring.detection.evidence import shares_of
from evenhand.monitoring.detection.looks import Floats

MAX_CLASSES = 24
"""Beyond the commonest, classes are taken together."""
ROUNDS = 60
POOLED_LABELS = 200
"""The most that the pooled classes' labels are worth, as the mix among them is not fitted."""


class Fit(NamedTuple):
    divergence: Floats
    """In nats a row, what no mix explains; never more than the true minimum."""
    error: Floats
    """The variance that the finite reference adds to a mean of unit variance."""
    accuracy: Floats
    freedom: int


def fit_mixture(counts: Floats, baseline: Baseline) -> Fit:
    """One fit for each row of `counts`, by expectation-maximisation (Saerens et al., 2002)."""
    log = baseline.labelled
    assert log.label is not None
    shares = shares_of(counts)[0]
    order = np.argsort(-shares.max(axis=0), kind="stable")
    size = min(len(order), MAX_CLASSES + 1)
    slot = np.minimum(np.argsort(order), size - 1)
    seen = np.add.reduceat(shares[:, order], np.arange(size), axis=1)

    pairs = np.bincount(slot[log.label] * size + slot[log.predicted], minlength=size**2)
    # Two imagined rows for each class: one found, and one mistaken for any class.
    confusion, rows = shares_of(pairs.reshape(size, size) + np.eye(size) + 1 / size)
    mix = shares_of(np.maximum(seen @ np.linalg.pinv(confusion), 1e-3) * 1e3)[0]
    for _ in range(ROUNDS):
        mix = mix * ((seen / (mix @ confusion + 1e-12)) @ confusion.T)
    ratio = seen / (mix @ confusion + 1e-12)
    # Subtracting the duality gap keeps a fit that has not converged from raising an alert.
    gap = np.log(np.maximum((ratio @ confusion.T).max(axis=1), 1))
    divergence = (seen * np.log(np.maximum(ratio, 1e-12))).sum(axis=1) - gap

    labels = np.bincount(slot, baseline.labels, size) + 1
    error = (mix**2 / labels).sum(axis=1)
    if size < len(order):
        error += (mix[:, -1] - baseline.truth[slot == size - 1].sum()) ** 2 / POOLED_LABELS
    right = np.bincount(slot[log.label], log.label == log.predicted, size)
    recall = (right + 2 * right.sum() / len(log)) / rows[:, 0]
    return Fit(np.maximum(divergence, 0), error, mix @ recall, size - 1)
