"""Likelihood-ratio tests of whether one proportion exceeds another by more than a tolerance.

A test's *strength* is its statistic over its critical value, so 1 or more is significant.
"""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from evenhand.monitoring.detection.arrays import Floats, Ints
from evenhand.monitoring.detection.schedule import ScanWindows

LOG_ALPHA_AT_TOLERANCE = math.log(1000)
"""Added to log α when the true difference equals the tolerance: it may alert 1,000× as often."""
HOLD_LLR = 2.0
"""The log-likelihood ratio that keeps an alert on: two standard errors past half the tolerance."""
LENIENT_LLR = 3.5
"""The threshold against the tolerance where a difference just under it is still worth an alert."""
SECOND_FREEDOM_LLR = 3.0
"""What a second degree of freedom, and the choice to use it, add to a critical value."""
EXACT_ROWS = 1e6
"""The sample size to give a share that is a fixed limit, so that it has no sampling error."""


def critical_value(neg_log_alpha: Floats | float) -> Floats:
    """Threshold of a one-sided likelihood-ratio test at level α.

    It is z² / 2 for the normal quantile z, from the tail approximation α ≈ φ(z) / z.
    """
    neg_log_alpha = np.maximum(neg_log_alpha, 5.0)
    return np.asarray(neg_log_alpha - np.log(4 * np.pi * (neg_log_alpha - 2)) / 2)


def chi_square_of_rises(wrong: Floats, rows: Floats, rates: Floats, usual_rows: Floats) -> Floats:
    """Summed over the classes, on the last axis, with more errors than their usual `rates` give.

    It bounds the likelihood ratio of any mix of them. A class without usual rows adds nothing.
    """
    excess = np.maximum(wrong - rows * rates, 0) * (usual_rows > 0)
    variance = rows * rates * (1 - rates) + 1e-9
    return np.asarray(np.einsum("...c,...c->...", excess, excess / variance))


def exceeds(
    windows: ScanWindows,
    sample: tuple[ArrayLike, ArrayLike],
    other: tuple[ArrayLike, ArrayLike],
    tolerance: ArrayLike = 0.0,
    *,
    ratio: float = 1.0,
    log_comparisons: ArrayLike = 0.0,
    lenient: bool = False,
    corroboration: Floats | None = None,
) -> Floats:
    """The strength of the evidence that `sample` is above `other` by more than `tolerance`.

    Each side is a share and its sample size, with the windows along the first axis. To raise an
    alert, the difference must be significant both against zero and, at a laxer level, against the
    tolerance. To keep one on, it need only pass half the tolerance by `HOLD_LLR`.

    With a `ratio` in place of a tolerance, `sample` must be over that many times `other`. An alert
    then stays on while it seems so, and passes the ratio's square root by `HOLD_LLR`.

    `log_comparisons` is the log of the number of shares from which this one was picked, for a
    Bonferroni correction.

    `corroboration` has, for each window, an independent log-likelihood ratio that the stream has
    changed. It may supply up to half of the evidence against zero.
    """
    margin = np.asarray(tolerance) / (2 if windows.firing else 1)
    min_llr = float(critical_value(windows.neg_log_alpha.min(initial=99) - LOG_ALPHA_AT_TOLERANCE))
    if windows.firing or lenient:
        min_llr = HOLD_LLR if windows.firing else LENIENT_LLR
    # KL divergence is at most chi-square, which cheaply rules out nearly every healthy window.
    factor = math.sqrt(ratio) if windows.firing else ratio
    boundary = np.multiply(other[0], factor) + margin
    gap = np.maximum(np.subtract(sample[0], boundary), 0)
    candidate = np.multiply(sample[1], gap * gap) > min_llr * boundary * np.abs(1 - boundary)
    candidate &= np.greater(other[1], 0)
    if factor != ratio:
        candidate &= np.greater(sample[0], np.multiply(other[0], ratio))
    strength = np.zeros(candidate.shape)
    if not candidate.any():
        return strength
    at = np.nonzero(candidate)
    share, rows, base, base_rows, margin, penalty = (
        np.broadcast_to(term, candidate.shape)[at]
        for term in (*sample, *other, margin, log_comparisons)
    )
    if ratio == 1:
        beyond = likelihood_ratio(share, rows, base, base_rows, margin)
    else:
        beyond = likelihood_ratio_of_factor(share, rows, base, base_rows, factor)
    if windows.firing:
        strength[at] = beyond / (HOLD_LLR + penalty)
        return strength
    neg_log_alpha = windows.neg_log_alpha[at[0]] + penalty
    at_all, needed = (
        likelihood_ratio(share, rows, base, base_rows, 0 * beyond),
        critical_value(neg_log_alpha),
    )
    if lenient:
        beyond /= LENIENT_LLR + penalty
    else:
        beyond /= critical_value(neg_log_alpha - LOG_ALPHA_AT_TOLERANCE)
    if corroboration is not None:
        at_all += np.clip(corroboration[at[0]] - SECOND_FREEDOM_LLR, 0, needed / 2)
    strength[at] = np.minimum(beyond, at_all / needed)
    return strength


def likelihood_ratio(a: Floats, n: Floats, b: Floats, m: Floats, gap: Floats) -> Floats:
    """The log-likelihood ratio against the hypothesis that two true shares differ by `gap`.

    The observed shares are `a` of `n` rows and `b` of `m`. The likeliest true pair under the
    hypothesis is the root of a cubic (Farrington and Manning, 1990).
    """
    ratio = m / n
    second = -(1 + ratio + a + ratio * b + gap * (ratio + 2)) / (3 + 3 * ratio)
    first = (gap**2 + gap * (2 * a + ratio + 1) + a + ratio * b) / (1 + ratio)
    v = second**3 - second * first / 2 - a * gap * (1 + gap) / (2 + 2 * ratio)
    u = np.copysign(np.sqrt(np.maximum(second**2 - first / 3, 1e-30)), v)
    fitted = 2 * u * np.cos((np.pi + np.arccos(np.clip(v / u**3, -1, 1))) / 3) - second
    return np.asarray(n * kl_divergence(a, fitted) + m * kl_divergence(b, fitted - gap))


def likelihood_ratio_of_factor(a: Floats, n: Floats, b: Floats, m: Floats, factor: float) -> Floats:
    """As `likelihood_ratio`, for the hypothesis that one share is `factor` times the other.

    The likeliest pair is then the root of a quadratic (Farrington and Manning, 1990).
    """
    events, middle = n * a + m * b, factor * (n + m * b) + m + n * a
    root = np.sqrt(np.maximum(middle**2 - 4 * factor * (n + m) * events, 0))
    fitted = 2 * events / (middle + root)
    return np.asarray(n * kl_divergence(a, factor * fitted) + m * kl_divergence(b, fitted))


def kl_divergence(share: Floats, expected: Floats) -> Floats:
    """The Kullback–Leibler divergence between two Bernoulli distributions, in nats."""
    p, q = np.clip(share, 1e-12, 1 - 1e-12), np.clip(expected, 1e-12, 1 - 1e-12)
    return np.asarray(p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q)))


@lru_cache(maxsize=16)
def class_subsets(classes: int) -> tuple[Ints, Floats]:
    """The sizes of class subset that are tested, and the log of how many subsets each size has."""
    sizes = np.unique(np.geomspace(1, max(classes * 2 // 3, 1), 12).round().astype(np.int64))
    ways = [math.log(math.comb(classes, size)) for size in sizes.tolist()]
    return sizes, np.array(ways)


def shares_of(counts: Floats) -> tuple[Floats, Floats]:
    """Shares along the last axis, and the totals with that axis kept."""
    rows = np.einsum("...i->...", counts)[..., None]  # far quicker than `sum` along a short axis
    return counts / np.maximum(rows, 1), rows


def standardised_rate(weights: Floats, rates: Floats, rows: Floats) -> tuple[Floats, Floats]:
    """The weighted mean of rates along the last axis, and its effective sample size."""
    variance = np.einsum("...i,...i", weights, weights / np.maximum(rows, 1e-9))
    return np.einsum("...i,...i", weights, rates), (variance > 0) / np.maximum(variance, 1e-12)


def denoised_change(shares: Floats, usual: Floats, noise: Floats) -> Floats:
    """The change of shares, shrunk by the part of its chi-square that sampling alone would give."""
    moved = shares - usual
    pooled = (shares + usual) / 2
    chi_square = (moved**2 / np.maximum(pooled, 1e-12)).sum(axis=1)
    expected = np.maximum(np.count_nonzero(pooled, axis=1) - 1, 0) * noise
    kept = np.sqrt(np.maximum(1 - expected / np.maximum(chi_square, 1e-12), 0))
    return np.asarray(moved * kept[:, None])
