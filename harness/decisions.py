"""A simulated yes/no model whose errors depend on two attributes, `a` and `b`."""

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from evenhand.core.categorical import Categorical
from evenhand.core.prediction_log import PredictionLog


def decisions(
    rows: int,
    random: Generator,
    *,
    shape: tuple[int, int] = (4, 4),
    prevalence: ArrayLike = 0.3,
    false_positives: ArrayLike = 0.15,
    false_negatives: ArrayLike = 0.15,
) -> PredictionLog:
    """Groups `a0`, `a1`... and `b0`, `b1`... of equal size. A rate may be a table of that shape."""
    a, b = (random.integers(size, size=rows, dtype=np.int32) for size in shape)
    positive, misses, alarms = (
        np.broadcast_to(rate, shape)[a, b]
        for rate in (prevalence, false_negatives, false_positives)
    )
    label = random.random(rows) < positive
    predicted = label ^ (random.random(rows) < np.where(label, misses, alarms))
    margin = random.beta(np.where(predicted == label, 3, 1.5), 2) / 2
    score = 0.5 + np.where(predicted, margin, -margin)
    return PredictionLog(
        classes=("no", "yes"),
        predicted=predicted.astype(np.int32),
        scores=np.column_stack([1 - score, score]).astype(np.float32),
        label=label.astype(np.int32),
        groups={
            name: Categorical(codes, tuple(f"{name}{code}" for code in range(size)))
            for name, codes, size in (("a", a, shape[0]), ("b", b, shape[1]))
            if size > 1
        },
    )


def selections(rows: int, random: Generator, rates: ArrayLike) -> PredictionLog:
    """A model that is never wrong, with this table of selection rates."""
    table = np.array(rates, ndmin=2).T if np.ndim(rates) == 1 else np.asarray(rates)
    return decisions(
        rows, random, shape=table.shape, prevalence=table, false_positives=0, false_negatives=0
    )


def one_cell(usual: float, own: float, shape: tuple[int, int] = (4, 4)) -> np.ndarray:
    """A table of rates in which only `a1&b2` differs."""
    table = np.full(shape, usual)
    table[1, 2] = own
    return table
