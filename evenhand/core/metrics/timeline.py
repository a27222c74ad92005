"""Class counts over time, in a bounded number of steps that widen as time goes by."""

import math

import numpy as np
from numpy.typing import NDArray

from evenhand.core.metrics.intervals import Floats
from evenhand.core.schemas.figures import MixPoint

STEPS = 120
CLASSES_SHOWN = 30


class Timeline:
    """Once its steps are `widest`, the oldest are dropped instead of joined."""

    def __init__(self, classes: tuple[str, ...], *, width: float, widest: float = math.inf) -> None:
        self.classes = classes
        self.width = width
        self.widest = widest
        self.steps: dict[int, NDArray[np.int64]] = {}

    def add(self, moments: Floats, of_class: NDArray[np.int32]) -> None:
        timed = ~np.isnan(moments)
        moments, of_class = moments[timed], of_class[timed]
        if not len(moments):
            return
        first = min([moments.min(), *(step * self.width for step in self.steps)])
        last = max([moments.max(), *(step * self.width for step in self.steps)])
        while last - first > STEPS * self.width and self.width < self.widest:
            self._widen()
        oldest = int(last // self.width) - STEPS
        kept = moments // self.width >= oldest
        place = (moments[kept] // self.width - oldest).astype(np.int64)
        size = len(self.classes)
        cells, counts = np.unique(place * size + of_class[kept], return_counts=True)
        for step in np.unique(cells // size).tolist():
            here = cells // size == step
            held = self.steps.setdefault(oldest + step, np.zeros(size, np.int64))
            held[cells[here] % size] += counts[here]
        self.steps = {step: held for step, held in self.steps.items() if step >= oldest}

    def points(self) -> list[MixPoint]:
        """The steps that had traffic, with the shares of the commonest classes."""
        if not self.steps:
            return []
        totals = np.sum(list(self.steps.values()), axis=0)
        shown = np.sort(np.argsort(-totals, kind="stable")[:CLASSES_SHOWN]).tolist()
        points = []
        for step, held in sorted(self.steps.items()):
            counts = held.tolist()
            rows = sum(counts)
            points.append(
                MixPoint(
                    start=step * self.width,
                    end=(step + 1) * self.width,
                    predictions=rows,
                    shares={
                        self.classes[k]: round(counts[k] / rows, 4) for k in shown if counts[k]
                    },
                )
            )
        return points

    def _widen(self) -> None:
        joined: dict[int, NDArray[np.int64]] = {}
        for step, held in self.steps.items():
            joined[step // 2] = held + joined.get(step // 2, 0)
        self.steps, self.width = joined, self.width * 2
