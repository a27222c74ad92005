"""Random logs for the figures' tests."""

import numpy as np

from evenhand.core.categorical import MISSING, Categorical
from evenhand.core.prediction_log import PredictionLog


def random_log(seed, *, rows=600, classes=4, groups=3, labelled=1.0, subjects=0):
    random = np.random.default_rng(seed)
    group = random.integers(groups, size=rows, dtype=np.int32)
    truth = random.choice(classes, rows, p=random.dirichlet(np.full(classes, 20))).astype(np.int32)
    right = random.random(rows) < random.uniform(0.3, 0.9, groups)[group]
    return PredictionLog(
        classes=tuple(f"c{code}" for code in range(classes)),
        predicted=np.where(right, truth, random.integers(classes, size=rows, dtype=np.int32)),
        label=np.where(random.random(rows) < labelled, truth, MISSING),
        groups={"site": Categorical(group, tuple(f"g{code}" for code in range(groups)))},
        subject=random.integers(subjects, size=rows, dtype=np.uint64) if subjects else None,
    )


def outcomes(wrong, **columns):
    """Two classes, with an error wherever `wrong` holds."""
    wrong = np.asarray(wrong, np.int32)
    return PredictionLog(("a", "b"), predicted=wrong, label=np.zeros_like(wrong), **columns)
