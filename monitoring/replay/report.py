"""The HTML report of a replay."""

from typing import NamedTuple

import numpy as np

from evenhand.core.reports.rendering import render_report
from evenhand.monitoring.replay.result import ReplayedVersion, ReplayResult, tag

COLOURS = ("#4269d0", "#efb118", "#ff725c", "#6cc5b0", "#3ca951", "#ff8ab7", "#a463f2", "#97bbf5")
REST_COLOUR = "#b8bec9"


class ChartBand(NamedTuple):
    """One class's area in the stacked chart of the class mix.

    The chart is as wide as the log has rows, and 1 high.
    """

    name: str | None
    """None for all the classes that have no band of their own."""
    colour: str
    path: str
    reference: float


def replay_page(result: ReplayResult, *, log: str, reference: str) -> str:
    return render_report(
        "replay.html",
        package=__package__,
        result=result,
        log=log,
        reference=reference,
        bands=bands,
        tag=tag,
    )


def bands(played: ReplayedVersion) -> list[ChartBand]:
    """The classes that took the largest share at any time, from the bottom up."""
    expected, points = played.reference.shares, played.history

    def peak(name: str) -> float:
        return max([expected[name], *(point.shares.get(name, 0) for point in points)])

    largest = sorted(expected, key=peak, reverse=True)[: len(COLOURS)]
    names = [name for name in expected if name in largest]
    shares = np.array([[point.shares.get(name, 0) for point in points] for name in names])
    tops = np.vstack([np.zeros(len(points)), shares.cumsum(axis=0), np.ones(len(points))])

    def outline(level: int) -> str:
        steps = zip(points, tops[level], tops[level + 1], strict=True)
        return "".join(
            f"M{step.start:.0f} {1 - low:.4f}H{step.end:.0f}V{1 - high:.4f}H{step.start:.0f}Z"
            for step, low, high in steps
            if high > low
        )

    found = [
        ChartBand(name, COLOURS[i], outline(i), expected[name]) for i, name in enumerate(names)
    ]
    if len(names) < len(expected):
        rest = 1 - sum(band.reference for band in found)
        found.append(ChartBand(None, REST_COLOUR, outline(len(names)), rest))
    return found
