"""Fairness gaps: the widest difference in a rate between the groups of one attribute.

Each class is taken against the rest, and the widest gap counts. Demographic parity compares how
often a class is predicted (Dwork et al., 2012). Equalized odds compares its recall and its
false-positive rate (Hardt et al., 2016).
"""

from collections.abc import Mapping, Sequence

import numpy as np

from evenhand.core.metrics.rates import Intervals, estimates, rates
from evenhand.core.metrics.sums import Floats
from evenhand.core.schemas.figures import Gap, GapFigure


def widest_gap(
    figures: Sequence[GapFigure],
    sums: Mapping[str, Floats],
    *,
    groups: Sequence[str],
    classes: Sequence[str],
    intervals: Intervals,
) -> Gap | None:
    """The widest gap in any of `figures`. A group with no rows for a rate is left out of it."""
    spreads = np.stack([_spread(estimates(sums[figure])) for figure in figures])
    if spreads.max() < 0:
        return None
    which, index = divmod(int(spreads.argmax()), spreads.shape[1])
    figure = figures[which]
    compared = sum(int(np.count_nonzero(sums[each][0])) for each in figures)
    found = zip(groups, rates(sums[figure][:, :, index], intervals, among=compared), strict=True)
    known = {group: rate for group, rate in found if rate}
    lowest, *_, highest = sorted(known, key=lambda group: known[group].estimate)
    proved = max(rate.lower for rate in known.values()) - min(rate.upper for rate in known.values())
    return Gap(
        difference=known[highest].estimate - known[lowest].estimate,
        at_least=max(proved, 0.0),
        figure=figure,
        class_name=None if figure == "error" else classes[index],
        highest=highest,
        lowest=lowest,
    )


def _spread(shares: Floats) -> Floats:
    """Highest minus lowest group, for each class; -1 unless two groups can be compared."""
    comparable = np.count_nonzero(~np.isnan(shares), axis=0) > 1
    return np.where(comparable, np.fmax.reduce(shares) - np.fmin.reduce(shares), -1.0)
