"""Whether predictions are more concentrated than something that they should resemble."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from evenhand.core.prediction_log import PredictionLog
from evenhand.core.tolerances import Tolerances
from evenhand.monitoring.detection.baseline import MIN_LABELS, class_counts
from evenhand.monitoring.detection.evidence import class_sets, exceeds, likelihood_ratio, shares_of
from evenhand.monitoring.detection.looks import Floats, Looks

DEFAULTS = Tolerances()
MAX_NAMED = 4
SURE = 3.0
"""The nats that settle a question which is asked only once."""


class Stereotype(NamedTuple):
    """Classes that labels show to be predicted far more often than any so few are true."""

    classes: list[int]
    truth: float
    """The share of the same number of commonest true classes."""
    usual_excess: float
    source: str


def top_shares(shares: Floats) -> Floats:
    """The share of the commonest class, of the two commonest and so on, by `class_sets`."""
    sizes = class_sets(shares.shape[-1])[0]
    return np.asarray(np.sort(shares, axis=-1)[..., ::-1].cumsum(axis=-1)[..., sizes - 1])


def top_classes(shares: Floats, place: int) -> list[int]:
    """The classes behind one of the `top_shares`."""
    size = class_sets(len(shares))[0][place]
    return list(np.argsort(-shares, kind="stable")[:size].tolist())


def crowded(
    looks: Looks,
    sample: tuple[Floats, Floats],
    other: tuple[ArrayLike, ArrayLike],
    tolerance: float,
    *,
    choice: ArrayLike = 0.0,
) -> Floats:
    """The share is higher by the tolerance, and is shown to be so by a third of it.

    Proving all of it would take thousands of rows, for a fault that is to page.
    """
    seen = sample[0] - np.asarray(other[0]) >= tolerance / (1 + looks.holding)
    return np.asarray(seen * exceeds(looks, sample, other, tolerance / 3, choice=choice))


def excess(log: PredictionLog) -> Floats:
    """By how much the `top_shares` of a log's labelled predictions pass those of its labels."""
    predicted, true = (top_shares(shares_of(c)[0]) for c in class_counts(log.labelled()))
    return predicted - true


def stereotype_of(log: PredictionLog, tolerances: Tolerances) -> Stereotype | None:
    log = log.labelled()
    if len(log) < MIN_LABELS:
        return None
    predicted, true = (shares_of(counts)[0] for counts in class_counts(log))
    top = int(predicted.argmax())
    if predicted[top] > max(tolerances.takeover, true[top] + tolerances.crowding):
        return Stereotype([top], float(true[top]), 0.0, "the reference's labels")
    place = int(excess(log).argmax())
    share, truth = top_shares(predicted)[place], top_shares(true)[place]
    if share - truth <= tolerances.stereotype:
        return None
    if likelihood_ratio(*np.array([share, len(log), truth, len(log), 0])) < SURE:
        return None
    return Stereotype(top_classes(predicted, place), float(truth), 0.0, "the reference's labels")


def describe_collapse(log: PredictionLog, tolerances: Tolerances = DEFAULTS) -> str | None:
    """A sentence if a finished log is collapsed. Without labels, only a takeover shows."""
    if found := stereotype_of(log, tolerances):
        share = shares_of(class_counts(log.labelled())[0])[0][found.classes].sum()
        return (
            f"{take(log.classes, found.classes)} {share:.0%} of the predictions, where the labels"
            f" allow {found.truth:.0%}."
        )
    shares = shares_of(class_counts(log)[0])[0]
    top = int(shares.argmax())
    if len(log.labelled()) >= MIN_LABELS or shares[top] <= tolerances.takeover:
        return None
    return f"{log.classes[top]} takes {shares[top]:.0%} of the predictions."


def take(classes: Sequence[str], chosen: Sequence[int]) -> str:
    """The subject and verb of a sentence about some classes' share."""
    names = [classes[code] for code in chosen]
    if len(names) == 1:
        return f"{names[0]} takes"
    if len(names) > MAX_NAMED:
        names[MAX_NAMED - 1 :] = [f"{len(names) - MAX_NAMED + 1} more classes"]
    return f"{', '.join(names[:-1])} and {names[-1]} take"
