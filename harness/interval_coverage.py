"""Simulations of how often a confidence interval holds the true error rate."""

from collections.abc import Callable

import numpy as np

from evenhand.core.metrics import Rate, figures
from evenhand.core.metrics.summary import summarise
from evenhand.core.metrics.sums import Floats
from evenhand.core.metrics.tally import Tally
from evenhand.core.prediction_log import PredictionLog
from evenhand.core.schemas.figures import OutcomeSummary

Interval = Callable[[Floats, Floats], tuple[Floats, Floats]]


def sequential_coverage(
    interval: Interval, error: float, *, runs: int, rows: int, window: int
) -> float:
    """The share of runs in which the interval, read after every row, never misses the truth."""
    random = np.random.default_rng(0)
    seen = np.arange(1, rows + 1)
    held = np.minimum(seen, window)
    # An interval depends only on its two counts, so find the counts whose interval is right.
    least = _least_count(
        lambda events: interval(events / held[:window], held[:window])[1] >= error, held
    )
    beyond = _least_count(
        lambda events: interval(events / held[:window], held[:window])[0] > error, held
    )
    never_missed = 0
    for _ in range(runs):
        total = np.append(0, np.cumsum(random.random(rows) < error))
        events = total[seen] - total[seen - held]
        never_missed += bool(((least[held - 1] <= events) & (events < beyond[held - 1])).all())
    return never_missed / runs


def _least_count(holds: Callable[[Floats], Floats], held: Floats) -> Floats:
    """For each size of window, the least count of events at which `holds`; else the size + 1."""
    sizes = np.unique(held)
    low, high = np.zeros_like(sizes), sizes + 1
    while (low < high).any():
        middle = (low + high) // 2
        found = holds(np.minimum(middle, sizes)) | (low == high)
        low, high = np.where(found, low, middle + 1), np.where(found, middle, high)
    return low


def clustered_coverage(
    *, runs: int, subjects: int, rows: int, correlation: float, error: float = 0.3
) -> dict[str, float]:
    """The share of runs in which each kind of interval holds the truth, when rows have subjects.

    Subjects differ in their error rates and, threefold, in their numbers of rows.
    """
    random = np.random.default_rng(0)
    spread = 1 / correlation - 1
    held = dict.fromkeys(("subjects ignored", "fixed", "anytime"), 0)
    for _ in range(runs):
        subject = np.repeat(np.arange(subjects), random.integers(rows // 2, rows * 1.5, subjects))
        own = random.beta(error * spread, (1 - error) * spread, subjects)
        wrong = (random.random(len(subject)) < own[subject]).astype(np.int32)
        rates = {"classes": ("a", "b"), "predicted": wrong, "label": np.zeros_like(wrong)}
        tally = Tally(("a", "b"))
        tally.add_labels(PredictionLog(**rates, subject=subject.astype(np.uint64) + 1))
        found: dict[str, Rate] = {
            "subjects ignored": figures(PredictionLog(**rates)).error,
            "fixed": summarise(tally, OutcomeSummary()).error,
            "anytime": summarise(tally, OutcomeSummary(), intervals="anytime").error,
        }
        for name, rate in found.items():
            held[name] += rate.lower <= error <= rate.upper
    return {name: count / runs for name, count in held.items()}
