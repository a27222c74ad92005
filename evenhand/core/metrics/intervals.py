"""Confidence intervals for a proportion, given its estimate and its effective sample size."""

import math
from statistics import NormalDist

import numpy as np

from evenhand.core.metrics.design_effect import effective_sample_size
from evenhand.core.metrics.sums import Floats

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


def adjusted_sample_size(sums: Floats) -> Floats:
    """The sample size to give an interval, for rows that come in clusters.

    With m rows and e events in a cluster, `sums` stacks Σm, Σe, Σm², Σme and Σe², and Σm > 0.
    The answer is the effective sample size times (z / t)², because few clusters give a poor
    estimate of the variance (Korn and Graubard, 1998). It keeps within the same bounds.
    """
    rows, events, mm, me, ee = sums
    share = events / rows
    clusters = rows**2 / mm  # Kish's count, in which a few large clusters outweigh many small ones.
    effective = effective_sample_size(
        rows=rows,
        squared_sizes=mm,
        clusters=clusters,
        row_variance=share * (1 - share),
        squared_deviations=ee - 2 * share * me + share**2 * mm,
    )
    freedom = np.maximum(clusters - 1, 1e-9)
    z = NormalDist().inv_cdf(1 - ALPHA / 2)
    t_over_z = 1 + (z**2 + 1) / (4 * freedom) + (5 * z**4 + 16 * z**2 + 3) / (96 * freedom**2)
    adjusted: Floats = np.where(mm == rows, rows, np.clip(effective / t_over_z**2, clusters, rows))
    return adjusted
