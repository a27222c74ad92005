"""Whether a group does worse than the rest of its attribute, at the same time and class mix."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from evenhand.core.groups import GroupRegistry
from evenhand.core.tolerances import Tolerances
from evenhand.monitoring.detection.evidence import exceeds
from evenhand.monitoring.detection.labels import GROUP, Labels
from evenhand.monitoring.detection.latch import Finding, Latch, Signal
from evenhand.monitoring.detection.looks import Floats, Looks, power_of_two
from evenhand.monitoring.detection.performance import label_schedule, weighted

Side = tuple[Floats, Floats]

MIN_CELLS = 128
"""Even few groups are looked at only every 64 labels, as a gap takes hundreds to show."""


class Gaps:
    def __init__(
        self, classes: Sequence[str], labels: Labels, groups: GroupRegistry, tolerances: Tolerances
    ) -> None:
        self._classes, self._labels = classes, labels
        self._groups, self._tolerances = groups, tolerances
        self.latches: dict[tuple[str, str], Latch] = {}
        """Those that have ever been on."""

    def follow(self, before: int) -> Iterator[tuple[int, Latch]]:
        for attribute, names in self._groups.values.items():
            if GROUP + attribute in self._labels.columns:
                yield from self._follow(attribute, names, before)

    def _follow(
        self, attribute: str, names: Sequence[str], before: int
    ) -> Iterator[tuple[int, Latch]]:
        labels, shape = self._labels, (len(names), len(self._classes))
        # Rounding keeps the tests as they are while a few more groups turn up.
        groups = max(power_of_two(len(names) - 1), 2)
        schedule = label_schedule(max(groups * shape[1], MIN_CELLS), self._tolerances)
        looks = schedule.between(before, labels.count).shared_by(2 * len(names))
        if not len(looks):
            return
        group, label, predicted = (
            labels.codes(name)[looks.start.min() - labels.count :]
            for name in (GROUP + attribute, "label", "predicted")
        )
        cells = (group * shape[1] + label) * 2 + (label != predicted)
        counts = labels.tally(cells, 2 * shape[0] * shape[1], looks).reshape(-1, *shape, 2)
        own, rest = _sides(counts[..., 0] + counts[..., 1], counts[..., 1])
        strongest = self._strength(looks, own, rest).max(axis=0).max(axis=1)
        for code, name in enumerate(names):
            latch = self.latches.get((attribute, name))
            if strongest[code] < 1 and not (latch and latch.alert):
                continue
            latch = self.latches[attribute, name] = latch or Latch("GroupErrorGap", attribute, name)
            latch.hold = latch.hold and schedule.at_least(latch.hold)
            test = partial(self._test, [part[:, code] for part in (*own, *rest)])
            for start, end in latch.follow(looks, test, schedule, labels):
                yield labels.span(start, end)[1].row, latch

    def _strength(self, looks: Looks, own: Side, rest: Side) -> Floats:
        choice = np.append(0, np.full(len(self._classes), np.log(len(self._classes))))
        return exceeds(looks, own, rest, self._tolerances.group_gap, choice=choice)

    def _test(self, parts: list[Floats], looks: Looks) -> Signal:
        error, rows, rest_error, rest_rows = (part[looks.index] for part in parts)
        strength = self._strength(looks, (error, rows), (rest_error, rest_rows))

        def explain(look: int) -> Finding:
            at = 0 if strength[look, 0] >= 1 else int(strength[look].argmax())
            own, rest = error[look, at], rest_error[look, at]
            if not at:
                return Finding(
                    f"the error rate is {own:.0%} (on its last {rows[look, 1:].sum():,.0f} labels),"
                    f" against {rest:.0%} for the rest at the same class mix.",
                    "unknown",
                )
            name = self._classes[at - 1]
            return Finding(
                f"the recall of {name} is {1 - own:.0%} (on its last {rows[look, at]:,.0f} labels),"
                f" against {1 - rest:.0%} for the rest.",
                "unknown",
                name,
            )

        return Signal(strength.max(axis=1), explain)


def _sides(rows: Floats, wrong: Floats) -> tuple[Side, Side]:
    """Each group's errors and the rest's: at a common class mix, and then in each class.

    The mix is Mantel and Haenszel's (1959), which weighs a class by how well both sides know it.
    """
    everyone = np.einsum("lgc->lc", rows)[:, None]
    rest_rows, rest_wrong = everyone - rows, np.einsum("lgc->lc", wrong)[:, None] - wrong
    weights = rows * rest_rows / np.maximum(everyone, 1)
    weights /= np.maximum(np.einsum("lgc->lg", weights)[..., None], 1e-12)

    def side(rows: Floats, wrong: Floats) -> Side:
        error = wrong / np.maximum(rows, 1)
        mean, worth = weighted(weights, error, rows)
        return np.dstack([mean, error]), np.dstack([worth, rows])

    return side(rows, wrong), side(rest_rows, rest_wrong)
