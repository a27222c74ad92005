"""The sums behind each rate, for every group of one attribute at once.

A rate is events over rows. Its five sums (see `independent_rows`) lie along an array's first axis;
the second is the group and the third the class. They add up from one batch of rows to the next.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from monitoring.figures.intervals import Floats
from monitoring.log import MISSING, Log

Codes = NDArray[np.int64]

SITTING_SECONDS = 600
"""A subject's rows form one cluster for this long, and then a new one."""


@dataclass(frozen=True, slots=True)
class Rows:
    """Rows reduced to their group and, where there are subjects, their cluster within it."""

    group: Codes
    cluster: Codes | None
    groups: int

    def where(self, chosen: NDArray[np.bool_]) -> "Rows":
        cluster = None if self.cluster is None else self.cluster[chosen]
        return Rows(self.group[chosen], cluster, self.groups)


def sittings(log: Log) -> Codes | None:
    """A small number for each subject's sitting. A row with no subject is one by itself."""
    if log.subject is None or not log.subject.any():
        return None
    key = np.where(log.subject == 0, np.arange(len(log), dtype=np.uint64), log.subject)
    if log.time is not None:
        slot = np.nan_to_num(log.time // SITTING_SECONDS).astype(np.int64).view(np.uint64)
        key = key + (log.subject != 0) * slot * np.uint64(0x9E3779B97F4A7C15)
    return np.unique(key, return_inverse=True)[1].astype(np.int64)


def prediction_sums(log: Log, rows: Rows) -> dict[str, Floats]:
    answered = log.predicted != MISSING
    unusable = ~answered if log.usable is None else ~answered | ~log.usable
    nowhere = np.full(answered.sum(), MISSING)
    return {
        "unusable": _within(rows, 0, unusable, 1),
        "share": _outside(rows.where(answered), nowhere, log.predicted[answered], len(log.classes)),
    }


def label_sums(log: Log, rows: Rows) -> dict[str, Floats]:
    """For a log in which every row has a prediction and a label."""
    assert log.label is not None
    right, classes = log.predicted == log.label, len(log.classes)
    return {
        "error": _within(rows, 0, ~right, 1),
        "recall": _within(rows, log.label, right, classes),
        "precision": _within(rows, log.predicted, right, classes),
        "false_positive_rate": _outside(rows, log.label, log.predicted, classes),
    }


def _within(
    rows: Rows, of_class: NDArray[np.integer] | int, event: NDArray[np.bool_], classes: int
) -> Floats:
    """How often `event` holds among each class's own rows."""
    cell, cells = rows.group * classes + of_class, rows.groups * classes
    if rows.cluster is None:
        m, e = np.bincount(cell, minlength=cells), np.bincount(cell, event, cells)
        sums = [m, e, m, e, e]
    else:
        keys, pair = np.unique(rows.cluster * cells + cell, return_inverse=True)
        m, e = np.bincount(pair), np.bincount(pair, event)
        sums = [np.bincount(keys % cells, term, cells) for term in (m, e, m * m, m * e, e * e)]
    return np.array(sums, np.float64).reshape(5, rows.groups, classes)


def _outside(
    rows: Rows, label: NDArray[np.integer], predicted: NDArray[np.integer], classes: int
) -> Floats:
    """How often each class is predicted among the rows that are not labelled with it.

    A cluster of M rows, n of them of the class, has m = M − n such rows, so Σm² is
    ΣM² − Σ(2M − n)n: only the pairs of cluster and class that occur need a term.
    """
    labelled, wrong = label != MISSING, label != predicted
    own = _within(rows.where(labelled), label[labelled], labelled[labelled], classes)
    claimed = _within(rows.where(wrong), predicted[wrong], wrong[wrong], classes)
    whole = _within(rows, 0, wrong, 1)
    m, e = whole[0] - own[0], claimed[0]
    if rows.cluster is None:
        return np.stack([m, e, m, e, e])

    cells = rows.groups * classes
    home = rows.cluster * rows.groups + rows.group
    size = _times_in(home, home)
    own_pairs = (home * classes + label)[labelled]
    beside = size - _times_in(own_pairs, home * classes + predicted)
    mn = np.bincount((rows.group * classes + label)[labelled], size[labelled], cells)
    me = np.bincount((rows.group * classes + predicted)[wrong], beside[wrong], cells)
    mm = whole[2] - 2 * mn.reshape(e.shape) + own[2]
    return np.stack([m, e, mm, me.reshape(e.shape), claimed[2]])


def _times_in(keys: Codes, wanted: Codes) -> NDArray[np.intp]:
    ordered = np.sort(keys)
    return np.searchsorted(ordered, wanted, "right") - np.searchsorted(ordered, wanted, "left")
