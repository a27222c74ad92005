"""Confidence intervals for a proportion, given its estimate and its effective sample size."""

import math
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

ALPHA = 0.05
SLIDING_WINDOW_ALPHA = ALPHA / 5
"""Each new window is a new chance to miss. This keeps the total under ALPHA for 100 windows."""
BISECTIONS = 24

_log_gamma = np.vectorize(math.lgamma, otypes=[np.float64])


def fixed_interval(share: Floats, rows: Floats, *, alpha: float = ALPHA) -> tuple[Floats, Floats]:
    """Wilson's score interval (1927), for a sample whose size was settled beforehand."""
    z2_over_n = NormalDist().inv_cdf(1 - alpha / 2) ** 2 / rows
    centre = (share + z2_over_n / 2) / (1 + z2_over_n)
    half_width = np.sqrt(z2_over_n * share * (1 - share) + z2_over_n**2 / 4) / (1 + z2_over_n)
    return np.clip(centre - half_width, 0, share), np.clip(centre + half_width, share, 1)


def anytime_interval(
    share: Floats, rows: Floats, *, alpha: float = SLIDING_WINDOW_ALPHA
) -> tuple[Floats, Floats]:
    """Robbins's confidence sequence (1970), which may be looked at after every row.

    It holds each p whose likelihood is at least alpha times the likelihood averaged over the
    Beta(1/2, 1/2) prior. For the true p the inverse of that ratio is a martingale, so by Ville's
    inequality the chance that it is ever left out is at most alpha.
    """
    events, others = share * rows, (1 - share) * rows
    average = _log_gamma(events + 0.5) + _log_gamma(others + 0.5) - _log_gamma(rows + 1)
    floor = average + math.log(alpha / math.pi)
    inside = np.stack([share, share])
    outside = np.stack([np.zeros_like(share), np.ones_like(share)])
    for _ in range(BISECTIONS):
        middle = np.clip((inside + outside) / 2, 1e-12, 1 - 1e-12)
        held = events * np.log(middle) + others * np.log1p(-middle) >= floor
        inside, outside = np.where(held, middle, inside), np.where(held, outside, middle)
    return outside[0], outside[1]


def independent_rows(sums: Floats) -> Floats:
    """What rows that come in clusters, one for each subject, are worth as independent ones.

    With m rows and e events in a cluster, `sums` stacks Σm, Σe, Σm², Σme and Σe², and Σm > 0.
    The answer is p(1 − p) over the cluster-robust variance of p, shrunk by (z / t)² for having few
    clusters (Korn and Graubard, 1998). It lies between Σm and Kish's (Σm)² / Σm², which is what
    the rows are worth if every subject only repeats itself.
    """
    rows, events, mm, me, ee = sums
    share = events / rows
    clusters = rows**2 / mm
    freedom = np.maximum(clusters - 1, 1e-9)
    variance = (ee - 2 * share * me + share**2 * mm) / rows**2 * clusters / freedom
    z = NormalDist().inv_cdf(1 - ALPHA / 2)
    t_over_z = 1 + (z**2 + 1) / (4 * freedom) + (5 * z**4 + 16 * z**2 + 3) / (96 * freedom**2)
    worth = np.minimum(share * (1 - share) / np.maximum(variance, 1e-18), rows) / t_over_z**2
    bounded: Floats = np.where(mm == rows, rows, np.clip(worth, clusters, rows))
    return bounded
