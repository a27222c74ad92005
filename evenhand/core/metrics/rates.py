"""Turns the sums of `sums.py` into rates with confidence intervals."""

from typing import Literal

import numpy as np

from evenhand.core.metrics.intervals import (
    ALPHA,
    SLIDING_WINDOW_ALPHA,
    adjusted_sample_size,
    anytime_interval,
    fixed_interval,
)
from evenhand.core.metrics.sums import Floats
from evenhand.core.schemas.figures import Rate

Intervals = Literal["fixed", "anytime"]
INTERVALS = {"fixed": (fixed_interval, ALPHA), "anytime": (anytime_interval, SLIDING_WINDOW_ALPHA)}


def estimates(sums: Floats) -> Floats:
    """Events over rows; NaN where there are no rows."""
    shares: Floats = np.divide(
        sums[1], sums[0], out=np.full(sums.shape[1:], np.nan), where=sums[0] > 0
    )
    return shares


def rates(sums: Floats, intervals: Intervals, *, among: int = 1) -> list[Rate | None]:
    """One for each column of `sums`; None where there are no rows.

    The intervals are wide enough for `among` of them to hold at once (Bonferroni).
    """
    filled = np.flatnonzero(sums[0])
    found: list[Rate | None] = [None] * sums.shape[1]
    if len(filled):
        sums = sums[:, filled]
        share = estimates(sums)
        interval, alpha = INTERVALS[intervals]
        bounds = interval(share, adjusted_sample_size(sums), alpha=alpha / among)
        table = np.column_stack([share, *bounds, sums[0]])
        for place, (estimate, lower, upper, rows) in zip(filled, table.tolist(), strict=True):
            found[place] = Rate(estimate=estimate, lower=lower, upper=upper, rows=int(rows))
    return found
