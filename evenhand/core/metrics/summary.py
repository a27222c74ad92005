"""Turns a `Tally` into the published figures: accuracy, rates by class and group, and gaps."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from evenhand.core.metrics.gaps import widest_gap
from evenhand.core.metrics.outcome_rates import outcome_figures
from evenhand.core.metrics.rates import Intervals, complement, estimates, rates
from evenhand.core.metrics.sums import Floats
from evenhand.core.metrics.tally import EVERYONE, Tally
from evenhand.core.outcomes import NO_OUTCOMES, Outcomes
from evenhand.core.prediction_log import PredictionLog
from evenhand.core.schemas.figures import (
    AttributeFigures,
    ClassFigures,
    Figures,
    OutcomeSummary,
    Performance,
    Rate,
    ReferenceFigures,
)

CLASS_RATES = ("share", "recall", "false_positive_rate", "precision")
MAX_LISTED = 2_000
"""Pairs of group and class listed for one attribute.

Past it, each group lists its classes of the lowest recall, and its commonest prediction.
"""
SUSPECT_ERROR_RATE = 0.8
"""At this error rate, biased or mismatched labels are likelier than so bad a model."""


def figures(log: PredictionLog, outcomes: Outcomes = NO_OUTCOMES) -> Figures:
    """The figures of a finished log."""
    tally = Tally(log.classes)
    tally.add(log)
    return summarise(tally, outcomes.summary(log))


def reference_figures(reference: PredictionLog) -> ReferenceFigures:
    """The few figures of a reference that live traffic is shown against."""
    found = figures(reference)
    shares = {name: of.share.estimate for name, of in found.classes.items() if of.share}
    return ReferenceFigures(
        rows=len(reference),
        shares=dict.fromkeys(reference.classes, 0.0) | shares,
        accuracy=found.accuracy.estimate if found.accuracy else None,
        balanced_accuracy=found.balanced_accuracy,
        recall={name: of.recall.estimate for name, of in found.classes.items() if of.recall},
    )


def summarise(tally: Tally, outcomes: OutcomeSummary, *, intervals: Intervals = "fixed") -> Figures:
    """The figures of a tally. Use "anytime" intervals for figures that are read repeatedly."""
    attributes = {
        attribute: _attribute(groups, tally.classes, intervals, outcomes)
        for attribute, groups in sorted(tally.sums.items())
    }
    confusion: dict[str, dict[str, int]] = {}
    for (label, predicted), count in sorted(tally.confusion.items()):
        confusion.setdefault(tally.classes[label], {})[tally.classes[predicted]] = count
    overall = attributes.pop(EVERYONE).groups[EVERYONE]
    return Figures(
        **dict(overall),
        intervals=intervals,
        confusion=confusion,
        attributes=attributes,
        outcomes=outcomes,
    )


def _attribute(
    by_group: Mapping[str, Mapping[str, Floats]],
    classes: tuple[str, ...],
    intervals: Intervals,
    outcomes: OutcomeSummary,
) -> AttributeFigures:
    groups = sorted(by_group)
    widths = dict.fromkeys(CLASS_RATES, len(classes)) | {"error": 1, "unusable": 1}
    sums = {
        rate: np.stack(
            [by_group[group].get(rate, np.zeros((5, width))) for group in groups], axis=1
        )
        for rate, width in widths.items()
    }
    gap = partial(
        widest_gap,
        sums=sums,
        groups=groups,
        classes=classes,
        intervals=intervals,
        positive=outcomes.positive,
    )
    named, most, least = outcome_figures(sums, groups, classes, intervals, outcomes)
    whole = rates(np.hstack([sums["error"][:, :, 0], sums["unusable"][:, :, 0]]), intervals)
    return AttributeFigures(
        groups={
            group: _performance(
                predictions=int(sums["share"][0, index, 0]),
                error=whole[index],
                unusable=whole[len(groups) + index],
                recalls=estimates(sums["recall"][:, index]),
                classes=listed,
                named=named[index],
            )
            for index, (group, listed) in enumerate(
                zip(groups, _classes(sums, classes, intervals), strict=True)
            )
        },
        error_gap=gap(["error"]),
        demographic_parity_gap=gap(["share"]),
        equalized_odds_gap=gap(["recall", "false_positive_rate"]),
        most_favoured=most,
        least_favoured=least,
    )


def _classes(
    sums: Mapping[str, Floats], classes: tuple[str, ...], intervals: Intervals
) -> list[dict[str, ClassFigures]]:
    """For each group, the classes that it has a prediction or a label of."""
    labelled, hits = sums["recall"][:2]
    predicted = sums["precision"][0]
    present = (labelled + predicted + sums["share"][1]) > 0
    if len(present) > 1 and present.sum() > MAX_LISTED:
        rank = estimates(sums["recall"]).argsort(kind="stable").argsort()
        listed_anyway = np.arange(len(classes)) == sums["share"][1].argmax(axis=1, keepdims=True)
        present &= (rank < max(MAX_LISTED // len(present), 1)) | listed_anyway
    found = rates(np.hstack([sums[rate][:, present] for rate in CLASS_RATES]), intervals)
    f1 = estimates(np.stack([(labelled + predicted)[present], 2 * hits[present]]))
    listed: list[dict[str, ClassFigures]] = [{} for _ in present]
    for place, (group, index) in enumerate(np.argwhere(present).tolist()):
        share, recall, false_positive_rate, precision = found[place :: len(f1)]
        listed[group][classes[index]] = ClassFigures(
            share=share,
            recall=recall,
            false_positive_rate=false_positive_rate,
            precision=precision,
            f1=None if np.isnan(f1[place]) else f1[place],
        )
    return listed


def _performance(
    *,
    predictions: int,
    error: Rate | None,
    unusable: Rate | None,
    recalls: Floats,
    classes: dict[str, ClassFigures],
    named: Mapping[str, Any],
) -> Performance:
    labels = error.rows if error else 0
    recall = {name: of.recall for name, of in classes.items() if of.recall}
    worst = min(recall, key=lambda name: recall[name].estimate, default=None)
    return Performance(
        predictions=predictions,
        labels=labels,
        label_coverage=coverage(labels, predictions),
        label_warning=_label_warning(error) if error else None,
        unusable=unusable,
        accuracy=complement(error) if error else None,
        error=error,
        balanced_accuracy=float(np.nanmean(recalls)) if error else None,
        worst_class=worst,
        worst_recall=None if worst is None else recall[worst],
        classes=classes,
        **named,
    )


def coverage(labels: int, predictions: int) -> float | None:
    """The share of predictions that have a label; None for a group that only labels name."""
    return min(labels / predictions, 1.0) if predictions else None


def _label_warning(error: Rate) -> str | None:
    if error.estimate < SUSPECT_ERROR_RATE or error.lower < 0.6:
        return None
    return (
        f"{error.estimate:.0%} of {error.rows:,} labels disagree with the model. Unless it is that"
        " bad, they are biased (send complaints with kind `report`) or mismatched to their"
        " predictions."
    )
