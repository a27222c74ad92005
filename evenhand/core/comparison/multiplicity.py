"""Shares one chance of a false alarm among many paired tests: a weighted Bonferroni correction."""

import numpy as np

from evenhand.core.comparison.paired import PairedTests
from evenhand.core.metrics.sums import Floats

PEAK_ROWS = 200
"""The size of cell in which a loss of 20 points can only just be proved."""
MAX_LEVEL = 0.5
BISECTIONS = 20


def cell_weights(tests: PairedTests) -> Floats:
    """Shares that sum to 1, and are largest where they add most power.

    A tiny cell proves little at any level, and a large one proves a large loss at any level.
    """
    weights = np.minimum(tests.rows / PEAK_ROWS, PEAK_ROWS / tests.rows) ** 1.5
    return np.asarray(weights / weights.sum())


def levels(
    tests: PairedTests,
    weights: Floats,
    tolerance: Floats,
    *,
    alpha: float,
    spent: Floats | float = 0.0,
) -> Floats:
    """Each test's level, so that equal models fail `alpha` of a test on average, in all.

    A test fails only at a loss over its `tolerance`, which chance may seldom reach, and one with
    a few discordant items cannot fail at all (Tarone, 1990). What those leave goes to the others.
    `spent` is each test's level under a stricter rule whose failures count too.
    """
    ceiling, least = tests.chance(tolerance), 0.5**tests.discordant

    def at(log_scale: float) -> Floats:
        level = np.minimum(np.exp(log_scale) * weights, MAX_LEVEL)
        return np.where(level >= least, np.minimum(level, ceiling), 0.0)

    low, high = np.log(alpha) - 1, 15.0
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        within = np.maximum(at(middle), spent).sum() <= alpha
        low, high = (middle, high) if within else (low, middle)
    return at(low)
