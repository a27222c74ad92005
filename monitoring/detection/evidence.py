"""Evidence that one share exceeds another by more than a tolerance.

A test's strength is its evidence over the evidence that it needs, so 1 is the bar.
"""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from evenhand.monitoring.detection.looks import Floats, Ints, Looks

EDGE = math.log(1000)
"""A difference of exactly the tolerance may alert a thousand times as often as none at all."""
HOLD = 2.0
"""The nats that keep an alert on: two standard errors, beyond half of the tolerance."""
EXACT = 1e6
"""The rows behind a share that is a setting and no sample."""


def critical_value(surprise: Floats | float) -> Floats:
    """The z² / 2 that a normal variable passes with the chance exp(−surprise)."""
    surprise = np.maximum(surprise, 5.0)
    return np.asarray(surprise - np.log(4 * np.pi * (surprise - 2)) / 2)


def exceeds(
    looks: Looks,
    sample: tuple[ArrayLike, ArrayLike],
    other: tuple[ArrayLike, ArrayLike],
    tolerance: ArrayLike,
    *,
    choice: ArrayLike = 0.0,
) -> Floats:
    """The strength of the case that `sample` is higher. Each side is a share and its rows.

    The first axis is the looks'. `choice` is the logarithm of the number of shares from which
    this one was picked.
    """
    *terms, picked = np.broadcast_arrays(*sample, *other, tolerance, choice)
    share, rows, base, base_rows, margin = terms
    if looks.holding:
        margin = margin / 2
    strength = np.zeros(share.shape)
    # A divergence is at most its chi-square, which rules out nearly every healthy look.
    least = HOLD if looks.holding else critical_value(looks.surprise.min(initial=99) - EDGE)
    edge = base + margin
    gap = np.maximum(share - edge, 0)
    odd = (rows * gap * gap > least * edge * np.abs(1 - edge)) & (base_rows > 0)
    if not odd.any():
        return strength
    at = np.nonzero(odd)
    sides = share[at], rows[at], base[at], base_rows[at]
    beyond = likelihood_ratio(*sides, margin[at])
    if looks.holding:
        strength[at] = beyond / (HOLD + picked[at])
    else:
        surprise = looks.surprise[at[0]] + picked[at]
        at_all = likelihood_ratio(*sides, np.zeros_like(beyond))
        strength[at] = np.minimum(
            beyond / critical_value(surprise - EDGE), at_all / critical_value(surprise)
        )
    return strength


def likelihood_ratio(a: Floats, n: Floats, b: Floats, m: Floats, gap: Floats) -> Floats:
    """In nats, for shares `a` of `n` rows and `b` of `m`, against their lying `gap` apart.

    The likeliest such pair is the root of a cubic (Farrington and Manning, 1990).
    """
    ratio = m / n
    second = -(1 + ratio + a + ratio * b + gap * (ratio + 2)) / (3 + 3 * ratio)
    first = (gap**2 + gap * (2 * a + ratio + 1) + a + ratio * b) / (1 + ratio)
    v = second**3 - second * first / 2 - a * gap * (1 + gap) / (2 + 2 * ratio)
    u = np.copysign(np.sqrt(np.maximum(second**2 - first / 3, 1e-30)), v)
    fitted = 2 * u * np.cos((np.pi + np.arccos(np.clip(v / u**3, -1, 1))) / 3) - second
    return np.asarray(n * divergence(a, fitted) + m * divergence(b, fitted - gap))


def divergence(share: Floats, truth: Floats) -> Floats:
    """Kullback and Leibler's, between two coins."""
    p, q = np.clip(share, 1e-12, 1 - 1e-12), np.clip(truth, 1e-12, 1 - 1e-12)
    return np.asarray(p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q)))


@lru_cache(maxsize=16)
def class_sets(classes: int) -> tuple[Ints, Floats]:
    """The sizes of the sets of classes that are tried, and each one's `choice`."""
    sizes = np.unique(np.geomspace(1, max(classes * 2 // 3, 1), 12).round().astype(np.int64))
    ways = [math.log(math.comb(classes, size)) for size in sizes.tolist()]
    return sizes, np.array(ways)


def shares_of(counts: Floats) -> tuple[Floats, Floats]:
    """Shares along the last axis, and the totals with that axis kept."""
    rows = counts.sum(axis=-1, keepdims=True)
    return counts / np.maximum(rows, 1), rows
