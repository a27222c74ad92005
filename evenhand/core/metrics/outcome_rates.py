"""Selection rates, impact ratios, and the two kinds of error of a model with a positive class."""

from collections.abc import Mapping, Sequence
from typing import Any

from evenhand.core.metrics.rates import Intervals, complement, rates
from evenhand.core.metrics.sums import Floats
from evenhand.core.prediction_log import UNKNOWN
from evenhand.core.schemas.figures import OutcomeSummary, Rate, Ratio

MIN_FAVOURED_ROWS = 100
"""A smaller group's rate is noise, so it is the most favoured only with the best lower bound."""


def outcome_figures(
    sums: Mapping[str, Floats],
    groups: Sequence[str],
    classes: Sequence[str],
    intervals: Intervals,
    outcomes: OutcomeSummary,
) -> tuple[list[dict[str, Any]], str | None, str | None]:
    """Those fields of each group's `Performance`; then the most and the least favoured group."""

    def of_class(figure: str, name: str | None) -> list[Rate | None]:
        if name is None:
            return [None] * len(groups)
        return rates(sums[figure][:, :, classes.index(name)], intervals)

    selection = dict(zip(groups, of_class("share", outcomes.selected), strict=True))
    ratios, most = dict[str, Ratio](), None
    if outcomes.selected:
        shares = sums["share"][:, :, classes.index(outcomes.selected)]
        # The extremes of many groups are far apart by chance, so all intervals must hold at once.
        named = [at for at, group in enumerate(groups) if selection[group] and group != UNKNOWN]
        widened = rates(shares[:, named], intervals, among=max(len(named), 1))
        ratios, most = impact_ratios(
            {groups[at]: rate for at, rate in zip(named, widened, strict=True) if rate}
        )
    fields = [
        {
            "selection_rate": selection[group],
            "impact_ratio": ratios.get(group),
            "false_positive_rate": false_positives,
            "false_negative_rate": recall and complement(recall),
        }
        for group, false_positives, recall in zip(
            groups,
            of_class("false_positive_rate", outcomes.positive),
            of_class("recall", outcomes.positive),
            strict=True,
        )
    ]
    least = min(ratios.keys() - {most}, key=lambda g: (ratios[g].upper, g), default=None)
    return fields, most, least


def impact_ratios(selection: Mapping[str, Rate]) -> tuple[dict[str, Ratio], str | None]:
    """Each group's selection rate over that of the most favoured group, and which that is."""
    if len(selection) < 2:
        return {}, None
    large = [group for group, rate in selection.items() if rate.rows >= MIN_FAVOURED_ROWS]
    best_proved = max(selection, key=lambda group: selection[group].lower)
    most = max([*large, best_proved], key=lambda group: selection[group].estimate)
    if not (top := selection[most]).estimate:
        return {}, None
    ratios = {
        group: Ratio(
            estimate=rate.estimate / top.estimate,
            lower=rate.lower / top.upper,
            upper=rate.upper / max(top.lower, 1e-6),
        )
        for group, rate in selection.items()
    }
    return ratios | {most: Ratio(estimate=1, lower=1, upper=1)}, most
