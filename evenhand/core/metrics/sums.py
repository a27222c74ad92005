"""The sums behind each rate, for every group of one attribute at once.

A rate is events over rows. Its five sums (see `adjusted_sample_size`) lie along an array's first
axis; the second is the group and the third the class. They add up from one batch to the next.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenhand.core.categorical import MISSING
from evenhand.core.prediction_log import PredictionLog

Floats = NDArray[np.float64]
Codes = NDArray[np.int64]
Counts = NDArray[Any]

CLUSTER_SECONDS = 600
DOMINANT_SUBJECT_SHARE = 0.1
"""A subject with more of the rows, such as a lone camera, is a new cluster every ten minutes."""


def cluster_codes(log: PredictionLog) -> Codes | None:
    """Each row's cluster of correlated rows, numbered from 0; None if no row has a subject.

    A cluster is normally one subject. A row with no subject is a cluster by itself.
    """
    if log.subject is None or not log.subject.any():
        return None
    key = np.where(log.subject == 0, ~np.arange(len(log), dtype=np.uint64), log.subject)
    _, cluster, sizes = np.unique(key, return_inverse=True, return_counts=True)
    dominant = (sizes > DOMINANT_SUBJECT_SHARE * len(log))[cluster]
    if log.time is not None and dominant.any():
        slot = np.nan_to_num(log.time // CLUSTER_SECONDS).astype(np.int64) * dominant
        cluster = np.unique(slot * len(sizes) + cluster, return_inverse=True)[1]
    return cluster.astype(np.int64)


class ClusteredRows:
    """Rows split by group and by cluster, from which the sums behind each rate are computed.

    Without subjects the rows are independent. A whole group is then handled as one cluster for
    speed, but gets the sums that clusters of one row would give.
    """

    def __init__(self, group: Codes, groups: int, cluster: Codes | None) -> None:
        self._groups, self._independent = groups, cluster is None
        if cluster is None:
            self._group, self._of_row = np.arange(groups), group
        else:
            keys, self._of_row = _distinct(cluster * groups + group)
            self._group = keys % groups

    def prediction_sums(self, log: PredictionLog) -> dict[str, Floats]:
        answered, classes = log.predicted != MISSING, len(log.classes)
        unusable = ~answered if log.usable is None else ~answered | ~log.usable
        pairs, pair = _distinct((self._of_row * classes + log.predicted)[answered])
        predicted = np.bincount(pair, minlength=len(pairs))
        return {
            "unusable": self._sums(self._group, 1, self._count(), self._count(unusable)),
            "share": self._one_vs_rest_sums(pairs, classes, self._count(answered), 0, predicted),
        }

    def label_sums(self, log: PredictionLog) -> dict[str, Floats]:
        """For a log in which every row has a prediction and a label."""
        assert log.label is not None
        right, classes, size = log.predicted == log.label, len(log.classes), self._count()
        pairs, pair = _distinct(self._of_row * classes + np.stack([log.label, log.predicted]))
        labelled, predicted = (np.bincount(row, minlength=len(pairs)) for row in pair)
        hits, cell = np.bincount(pair[0], right, len(pairs)), self._cells(pairs, classes)
        return {
            "error": self._sums(self._group, 1, size, self._count(~right)),
            "recall": self._sums(cell, classes, labelled, hits),
            "precision": self._sums(cell, classes, predicted, hits),
            "false_positive_rate": self._one_vs_rest_sums(
                pairs, classes, size, labelled, predicted - hits
            ),
        }

    def _count(self, chosen: NDArray[np.bool_] | None = None) -> Counts:
        return np.bincount(self._of_row, chosen, len(self._group))

    def _cells(self, pairs: Codes, classes: int) -> Codes:
        """From cluster and class to group and class."""
        return self._group[pairs // classes] * classes + pairs % classes

    def _sums(self, cell: Codes, classes: int, m: Counts, e: Counts) -> Floats:
        terms = (m, e, m, e, e) if self._independent else (m, e, m * m, m * e, e * e)
        sums = [np.bincount(cell, term, self._groups * classes) for term in terms]
        return np.array(sums, np.float64).reshape(5, self._groups, classes)

    def _one_vs_rest_sums(
        self, pairs: Codes, classes: int, size: Counts, own: Counts | int, events: Counts
    ) -> Floats:
        """The sums of each class's `events`, among a cluster's rows other than the class's `own`.

        Most pairs of cluster and class have neither. So all are first summed as if they had none,
        and then the `pairs` that occur are corrected.
        """
        cell, whole = self._cells(pairs, classes), size[pairs // classes]
        return (
            self._sums(self._group, 1, size, np.zeros_like(size))
            - self._sums(cell, classes, whole, np.zeros_like(whole))
            + self._sums(cell, classes, whole - own, events)
        )


def _distinct(keys: Codes) -> tuple[Codes, Codes]:
    """`np.unique` with its inverse, but without sorting where the keys are small."""
    if keys.max(initial=0) > 8 * keys.size:
        return np.unique(keys, return_inverse=True)
    present = np.bincount(keys.ravel()) > 0
    return np.flatnonzero(present), (present.cumsum() - 1)[keys]
