"""The four-fifths rule on a finished log, which needs far fewer rows than the sequential test.

That test allows for being repeated for ever. A finished log is looked at once.
"""

from collections.abc import Iterator

from evenhand.core.schemas.alerts import SEVERITIES, Alert
from evenhand.core.schemas.figures import Figures


def selection_gaps(figures: Figures, limit: float, *, rows: int) -> Iterator[Alert]:
    """An alert at the last row for each group whose impact ratio is proved under `limit`."""
    if not (favourable := figures.outcomes.favourable):
        return
    for attribute, compared in figures.attributes.items():
        for group, own in compared.groups.items():
            if (ratio := own.impact_ratio) and ratio.upper < limit and own.selection_rate:
                yield Alert(
                    alert="SelectionRateGap",
                    severity=SEVERITIES["SelectionRateGap"],
                    row=rows,
                    onset_row=1,
                    attribute=attribute,
                    group=group,
                    class_=favourable,
                    message=f"Over the whole log, for {attribute}={group}, the selection rate for"
                    f" {favourable} is {own.selection_rate.estimate:.1%}: an impact ratio of"
                    f" {ratio.estimate:.2f} ({ratio.lower:.2f} to {ratio.upper:.2f}) to"
                    f" {compared.most_favoured}, under {limit:g}.",
                )
