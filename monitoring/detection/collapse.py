"""The three ways in which a stream of predictions is found to have collapsed."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from evenhand.core.tolerances import Tolerances
from evenhand.monitoring.detection.concentration import (
    Stereotype,
    crowded,
    take,
    top_classes,
    top_shares,
)
from evenhand.monitoring.detection.evidence import EXACT, class_sets, exceeds, shares_of
from evenhand.monitoring.detection.label_shift import LabelShiftFit
from evenhand.monitoring.detection.latch import Finding, Signal
from evenhand.monitoring.detection.looks import Floats, Looks, Mask

WORSE = 1.5
"""A site that never fitted the reference must fit this much worse before its crowding counts."""
PRESENT = 512
"""The longest window that shows that a stereotype is still there."""
LEFT_TO_THE_REST = 1 / 3
"""A class that usually dominates takes over when the others keep just this part of their share."""


class Crowd(NamedTuple):
    """One look's crowding."""

    classes: list[int]
    reason: str


Route = tuple[Floats, Callable[[int], Crowd]]
BorneOut = Callable[[Looks, list[int], Floats], Mask]
"""For each look, whether the labels known by then give these classes at least this share."""


class Collapse:
    def __init__(
        self, classes: Sequence[str], usual: Floats, misfit: LabelShiftFit, tolerances: Tolerances
    ) -> None:
        self._classes, self._usual = classes, usual
        self._misfit, self._tolerances = misfit, tolerances
        self._limit = np.maximum(tolerances.takeover, 1 - (1 - usual) * LEFT_TO_THE_REST)

    def test(
        self,
        looks: Looks,
        sums: Floats,
        earlier: Callable[[Looks], Floats],
        stereotypes: Sequence[Stereotype],
        borne_out: BorneOut,
    ) -> Signal:
        shares, rows = shares_of(sums[:, : len(self._classes)])
        routes = [
            self._takeover(looks, shares, rows),
            self._rise(looks, sums, earlier),
            *(self._stereotype(looks, shares, rows, known) for known in stereotypes),
        ]
        for strength, crowd in routes:
            for classes, which in _by_classes(np.flatnonzero(strength >= 1).tolist(), crowd):
                least = shares[which][:, classes].sum(axis=1) - self._tolerances.crowding
                strength[which] *= ~borne_out(looks[np.array(which)], classes, least)

        def explain(look: int) -> Finding:
            classes, reason = next(crowd(look) for strength, crowd in routes if strength[look] >= 1)
            return Finding(
                f"{take(self._classes, classes)} {shares[look, classes].sum():.0%} of the"
                f" predictions (the last {rows[look, 0]:,.0f}), {reason}.",
                "model",
                self._classes[classes[0]] if len(classes) == 1 else None,
            )

        return Signal(np.max([strength for strength, _ in routes], axis=0), explain)

    def _takeover(self, looks: Looks, shares: Floats, rows: Floats) -> Route:
        top = shares.argmax(axis=1)
        share, limit = shares[np.arange(len(top)), top], self._limit[top]
        if looks.holding:
            strength = 1.0 * (share > limit - (1 - limit) / 2)
        else:
            # The limit is the edge of a tolerance, which reaches up from far healthier shares.
            margin = 1 - limit
            strength = exceeds(looks, (share, rows[:, 0]), (limit - margin, EXACT), margin)

        def crowd(look: int) -> Crowd:
            usual = self._usual[top[look]]
            return Crowd([int(top[look])], f"against at most {usual:.0%} in the reference")

        return strength, crowd

    def _rise(self, looks: Looks, sums: Floats, earlier: Callable[[Looks], Floats]) -> Route:
        """The outputs fit no crowd, and are more concentrated than this stream's used to be."""
        size = len(self._classes)
        strength = np.zeros(len(looks))
        place, before = np.zeros(len(looks), np.int64), np.zeros(len(looks))
        if len(odd := np.flatnonzero(self._misfit.strength(looks, sums) >= 1)):
            past = earlier(looks[odd])
            (now, rows), (then, past_rows) = shares_of(sums[odd, :size]), shares_of(past[:, :size])
            tops = top_shares(then)
            rise = crowded(
                looks[odd],
                (top_shares(now), rows),
                (tops, past_rows),
                self._tolerances.crowding,
                choice=class_sets(size)[1],
            )
            place[odd] = rise.argmax(axis=1)
            before[odd] = tops[np.arange(len(odd)), place[odd]]
            if (risen := rise.max(axis=1) >= 1).any():
                odd, beyond = odd[risen], WORSE * self._misfit.distance(past[risen])
                worse = self._misfit.strength(looks[odd], sums[odd], beyond=beyond) >= 1
                strength[odd] = worse * rise[risen].max(axis=1)

        def crowd(look: int) -> Crowd:
            classes = top_classes(sums[look, :size], int(place[look]))
            peers = "class" if len(classes) == 1 else f"{len(classes)}"
            return Crowd(
                classes,
                f"where the top {peers} used to take {before[look]:.0%}, and the outputs fit no mix"
                " of true classes",
            )

        return strength, crowd

    def _stereotype(self, looks: Looks, shares: Floats, rows: Floats, known: Stereotype) -> Route:
        """Labels, which may be old, have shown a stereotype, and the traffic still has it."""
        sample = shares[:, known.classes].sum(axis=1), rows[:, 0]
        allowed = known.truth + known.usual_excess
        strength = crowded(looks, sample, (allowed, EXACT), self._tolerances.crowding)
        strength *= looks.holding | (looks.length <= PRESENT)
        return strength, lambda _: Crowd(
            known.classes, f"where {known.source} allow {known.truth:.0%}"
        )


def _by_classes(
    looks: list[int], crowd: Callable[[int], Crowd]
) -> Iterator[tuple[list[int], list[int]]]:
    found: dict[tuple[int, ...], list[int]] = {}
    for look in looks:
        found.setdefault(tuple(crowd(look).classes), []).append(look)
    return ((list(classes), which) for classes, which in found.items())
