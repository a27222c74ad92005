"""How far two models' figures differ by chance alone, on the same items.

A paired Bayesian bootstrap (Rubin, 1981): subjects, or items where there are none, get random
weights, and both models are scored on every draw. Only the spread is taken from it.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import stdtrit

from evenhand.core.categorical import MISSING
from evenhand.core.metrics.sums import cluster_codes
from evenhand.core.prediction_log import PredictionLog

DRAWS = 1_000
DRAWS_AT_ONCE = 50


def paired_bootstrap(
    ours: PredictionLog,
    theirs: PredictionLog,
    cells: NDArray[np.int32],
    summary: Callable[..., NDArray[np.float64]],
    *,
    alpha: float,
) -> float:
    """The fall in a figure that chance exceeds with probability `alpha`.

    The figure is the `summary`, `np.mean` or `np.min`, of the accuracies in `cells`, which are
    classes or groups. A row whose cell is `MISSING` counts in none.
    """
    counted = cells != MISSING
    ours, theirs = ours[counted], theirs[counted]
    units = cluster_codes(ours)
    units = np.arange(len(ours)) if units is None else units
    if not (freedom := units.max()):
        return 1.0
    places = np.unique(cells[counted], return_inverse=True)[1], units
    rows, *rights = (
        csr_array((events.astype(np.float64), places))
        for events in (np.ones(len(ours)), *(log.predicted == log.label for log in (ours, theirs)))
    )
    random, differences = np.random.default_rng(0), []
    for _ in range(DRAWS // DRAWS_AT_ONCE):
        weights = random.exponential(size=(freedom + 1, DRAWS_AT_ONCE))
        sizes = rows @ weights
        first, second = (summary(right @ weights / sizes, axis=0) for right in rights)
        differences.append(first - second)
    return float(stdtrit(freedom, 1 - alpha) * np.std(differences))
