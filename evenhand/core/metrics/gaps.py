"""Fairness gaps: the widest difference in a rate between the groups of one attribute.

Each class is taken against the rest, and the widest gap counts. Demographic parity compares how
often a class is predicted (Dwork et al., 2012). Equalized odds compares its recall and its
false-positive rate (Hardt et al., 2016).

The widest gap is usually in the smallest cell, so each gap also has the one that is best proved.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from evenhand.core.metrics.rates import Intervals, bounds, complement, estimates, rates
from evenhand.core.metrics.sums import Floats
from evenhand.core.schemas.figures import Gap, GapFigure, ProvedGap

MAX_CANDIDATES = 8
"""Exact bounds are costly, so they are found for this many of the likeliest figures and classes."""


def widest_gap(
    figures: Sequence[GapFigure],
    sums: Mapping[str, Floats],
    *,
    groups: Sequence[str],
    classes: Sequence[str],
    intervals: Intervals,
    positive: str | None,
) -> Gap | None:
    """The widest gap in any of `figures`. A group with no rows for a rate is left out of it."""
    stacked = np.concatenate([sums[figure] for figure in figures], axis=2)
    shares = estimates(stacked)
    spreads = _spread(shares)
    if spreads.max() < 0:
        return None
    columns = [
        (figure, None if figure == "error" else name)
        for figure in figures
        for name in classes[: sums[figure].shape[2]]
    ]
    column = int(spreads.argmax())
    order = np.argsort(shares[:, column], kind="stable")[: np.count_nonzero(stacked[0, :, column])]
    if len(classes) == 2 and len(columns) > 1:
        # The other class's rates are the complements of these.
        kept = [at for at, (_, name) in enumerate(columns) if name == (positive or classes[1])]
    else:
        kept = list(range(len(columns)))
    proved = _best_proved(stacked[:, :, kept], [columns[at] for at in kept], groups, intervals)
    return Gap(
        difference=spreads[column],
        at_least=proved.at_least if proved else 0.0,
        figure=columns[column][0],
        class_name=columns[column][1],
        highest=groups[order[-1]],
        lowest=groups[order[0]],
        best_proved=_as_errors(proved) if proved and positive else proved,
    )


def _best_proved(
    sums: Floats,
    columns: Sequence[tuple[GapFigure, str | None]],
    groups: Sequence[str],
    intervals: Intervals,
) -> ProvedGap | None:
    """The pair of groups whose simultaneous intervals lie furthest apart, in any column."""
    compared = int(np.count_nonzero(sums[0]))
    lower, upper = bounds(sums, "fixed", among=compared)
    likeliest = np.argsort(upper.min(axis=0) - lower.max(axis=0), kind="stable")[:MAX_CANDIDATES]
    lower, upper = bounds(sums[:, :, likeliest], intervals, among=compared)
    apart = lower.max(axis=0) - upper.min(axis=0)
    if apart[best := int(apart.argmax())] <= 0:
        return None
    highest, lowest = int(lower[:, best].argmax()), int(upper[:, best].argmin())
    high, low = rates(sums[:, [highest, lowest], likeliest[best]], intervals)
    assert high and low
    figure, class_name = columns[likeliest[best]]
    return ProvedGap(
        difference=high.estimate - low.estimate,
        at_least=apart[best],
        figure=figure,
        class_name=class_name,
        highest=groups[highest],
        lowest=groups[lowest],
        highest_rate=high,
        lowest_rate=low,
    )


def _as_errors(gap: ProvedGap) -> ProvedGap:
    """A gap in the positive class's rates, as one in false positives or false negatives."""
    if gap.figure != "recall":
        return gap if gap.figure == "share" else gap.model_copy(update={"class_name": None})
    turned = {
        "figure": "false_negative_rate",
        "class_name": None,
        "highest": gap.lowest,
        "lowest": gap.highest,
        "highest_rate": complement(gap.lowest_rate),
        "lowest_rate": complement(gap.highest_rate),
    }
    return gap.model_copy(update=turned)


def _spread(shares: Floats) -> Floats:
    """Highest minus lowest group, for each class; -1 unless two groups can be compared."""
    comparable = np.count_nonzero(~np.isnan(shares), axis=0) > 1
    return np.where(comparable, np.fmax.reduce(shares) - np.fmin.reduce(shares), -1.0)
