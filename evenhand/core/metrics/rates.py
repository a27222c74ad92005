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
    """One for each column of `sums`; None where there are no rows."""
    table = np.column_stack([estimates(sums), *bounds(sums, intervals, among=among), sums[0]])
    return [
        Rate(estimate=estimate, lower=lower, upper=upper, rows=int(rows)) if rows else None
        for estimate, lower, upper, rows in table.tolist()
    ]


def bounds(sums: Floats, intervals: Intervals, *, among: int = 1) -> Floats:
    """The lower and the upper bounds of rates of any shape; 0 and 1 where there are no rows.

    The intervals are wide enough for `among` of them to hold at once (Bonferroni).
    """
    found = np.stack([np.zeros(sums.shape[1:]), np.ones(sums.shape[1:])])
    if (filled := sums[0] > 0).any():
        interval, alpha = INTERVALS[intervals]
        sums = sums[:, filled]
        found[:, filled] = interval(
            estimates(sums), adjusted_sample_size(sums), alpha=alpha / among
        )
    return found


def complement(rate: Rate) -> Rate:
    return Rate(
        estimate=1 - rate.estimate, lower=1 - rate.upper, upper=1 - rate.lower, rows=rate.rows
    )
