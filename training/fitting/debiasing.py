"""What `--debias` does: resamples the groups within each class, and penalises their error gap."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenhand.core.categorical import MISSING
from evenhand.core.errors import BadInput
from evenhand.core.metrics import figures
from evenhand.core.names import name_key
from evenhand.core.prediction_log import PredictionLog
from evenhand.training.backend import keras
from evenhand.training.data import Examples
from evenhand.training.fitting.balancing import Balancing

ops = keras.ops

GROUP_RESAMPLING = 0.5
"""Within a class, a group is drawn in proportion to its size to the power of 1 minus this."""
MAX_DEBIASED_GROUPS = 100


@dataclass(frozen=True, slots=True)
class Debiasing:
    """The sampling plan, logit offsets and loss term that narrow the gap between groups."""

    balancing: Balancing
    """Its pools are each class's groups. The classes keep the shares that `--balance` gave them."""
    groups: NDArray[np.int32]
    """Each row's group. Rows without one make a group of their own."""
    offsets: NDArray[np.float32]
    """Groups by classes; added to the logits in the loss, and not when predicting."""

    def adjusted(self, logits: Any, groups: Any) -> Any:
        """Add the log prior of the row's group, so that the network need not learn it."""
        return logits + ops.take(ops.array(self.offsets), groups, axis=0)

    def gap(self, logits: Any, labels: Any, groups: Any) -> Any:
        """How far the other groups' error lies above the best group's, averaged over the classes.

        A row's error is 1 minus the probability of its true class. The best group's is held
        constant, so that the gradient never closes the gap by making that group worse.
        """
        group_count, class_count = self.offsets.shape
        in_class = ops.one_hot(labels, class_count, dtype="float32")
        in_group = ops.transpose(ops.one_hot(groups, group_count, dtype="float32"))
        rows = ops.matmul(in_group, in_class)
        errors = ops.matmul(in_group, in_class * (1 - ops.softmax(logits))) / ops.maximum(rows, 1)
        best = ops.stop_gradient(ops.min(ops.where(rows > 0, errors, 1.0), axis=0))
        others = ops.sum(ops.cast(rows > 0, "float32"), axis=0) - 1
        return ops.mean(ops.sum(ops.relu(errors - best), axis=0) / ops.maximum(others, 1))


def debias(balancing: Balancing, train: Examples, name: str) -> Debiasing:
    """Sampling evens out half of the imbalance, on a log scale, and the offsets take the rest.

    Sampling alone would show a rare group's few rows so often that they are learnt by heart.
    """
    attribute = _attribute(train.groups, name)
    column = train.groups[attribute]
    known = len(np.unique(column.codes[column.codes != MISSING]))
    if not 2 <= known <= MAX_DEBIASED_GROUPS:
        raise BadInput(
            f"--debias {name} needs 2 to {MAX_DEBIASED_GROUPS} groups among the training items,"
            f" not {known}"
        )
    _, groups = np.unique(column.codes, return_inverse=True)
    count = groups.max() + 1
    cells = [[pool[groups[pool] == group] for pool in balancing.pools] for group in range(count)]
    sizes = np.array([[len(cell) for cell in row] for row in cells])
    shares = np.where(sizes > 0, sizes ** (1 - GROUP_RESAMPLING), 0)
    quotas = np.ceil(shares / shares.sum(axis=0) * balancing.quotas).astype(int)
    offsets = np.log((quotas + 1) / (quotas + 1).sum(axis=0))
    return Debiasing(
        replace(
            balancing,
            pools=tuple(cell for row in cells for cell in row if len(cell)),
            quotas=tuple(quotas[sizes > 0].tolist()),
        ),
        groups.astype(np.int32),
        offsets.astype(np.float32),
    )


def error_gap(log: PredictionLog, name: str) -> float:
    """The widest difference in error rate between two groups; 0 with fewer than two."""
    attribute = _attribute(log.groups, name)
    gap = figures(replace(log, groups={attribute: log.groups[attribute]})).attributes[attribute]
    return gap.error_gap.difference if gap.error_gap else 0.0


def _attribute(attributes: Iterable[str], name: str) -> str:
    for attribute in attributes:
        if name_key(attribute) == name_key(name):
            return attribute
    raise BadInput(f"--debias {name}: the data has no such group column")
