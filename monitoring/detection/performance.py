"""The tests on labels for all traffic: accuracy, each class's recall, and a stereotype."""

from collections.abc import Iterator

import numpy as np

from evenhand.core.metrics.summary import NEARLY_ALL
from evenhand.core.schemas.alerts import AlertName
from evenhand.core.tolerances import Tolerances
from evenhand.monitoring.detection.baseline import Baseline
from evenhand.monitoring.detection.concentration import (
    Stereotype,
    crowded,
    excess,
    top_classes,
    top_shares,
)
from evenhand.monitoring.detection.evidence import class_sets, exceeds, shares_of
from evenhand.monitoring.detection.labels import KEPT, Labels
from evenhand.monitoring.detection.latch import Finding, Latch, Signal
from evenhand.monitoring.detection.looks import Floats, Looks, Schedule, power_of_two

MAX_RECALL_ALERTS = 20
SUSPECT = (
    " Nearly all labels disagree with the model, so they may be biased (send complaints with kind"
    " `report`) or mismatched to their predictions."
)


def label_schedule(cells: int, tolerances: Tolerances) -> Schedule:
    """A look costs in proportion to the cells that it counts, so with many there are fewer."""
    step = min(max(16, power_of_two(cells / 2)), KEPT // 16)
    return Schedule(
        step=step,
        shortest=2 * step,
        longest=KEPT,
        looks=8,
        rows_per_false_alarm=tolerances.rows_per_false_alarm,
    )


def weighted(weights: Floats, error: Floats, rows: Floats) -> tuple[Floats, Floats]:
    """The mean error over the last axis, and the independent rows that it is worth."""
    variance = np.einsum("...i,...i", weights, weights / np.maximum(rows, 1e-9))
    return np.einsum("...i,...i", weights, error), (variance > 0) / np.maximum(variance, 1e-12)


class Performance:
    def __init__(self, baseline: Baseline, labels: Labels, tolerances: Tolerances) -> None:
        self._baseline, self._labels, self._tolerances = baseline, labels, tolerances
        self._schedule = label_schedule(len(baseline.classes), tolerances)
        self.latches: dict[str, Latch] = {}
        """Those that have ever been on, by alert and class."""
        self.stereotype: Stereotype | None = None
        unknown = np.full(
            len(excess(baseline.labelled)), tolerances.stereotype - tolerances.crowding
        )
        self._excess = np.maximum(excess(baseline.labelled) if baseline.has_labels else unknown, 0)

    def follow(self, before: int) -> Iterator[tuple[int, Latch]]:
        """Each change since the labels numbered `before`, as its row and its latch.

        A `PredictionCollapse` here is only a change of `stereotype`: the traffic has the last word.
        """
        looks = self._schedule.between(before, self._labels.count)
        if not len(looks):
            return
        size, newest = (
            len(self._baseline.classes),
            slice(looks.start.min() - self._labels.count, None),
        )
        label, predicted = (self._labels.codes(name)[newest] for name in ("label", "predicted"))
        counts = self._labels.tally(2 * label + (label != predicted), 2 * size, looks)
        self._wrong = counts[:, 1::2]
        self._true = counts[:, ::2] + self._wrong
        self._predicted = self._labels.tally(predicted, size, looks)
        self._suspect = self._wrong.sum(axis=1) >= NEARLY_ALL * self._true.sum(axis=1)

        yield from self._follow("PredictionCollapse", None, looks)
        if not self._baseline.has_labels:
            return
        yield from self._follow("AccuracyDropped", None, looks)
        strength = self._recalls(looks, slice(None)).max(axis=0)
        for code in np.argsort(-strength, kind="stable").tolist():
            latch = self.latches.get(f"ClassRecallLow {code}")
            if (latch and latch.alert) or (strength[code] >= 1 and self._has_room()):
                yield from self._follow("ClassRecallLow", code, looks)

    def _has_room(self) -> bool:
        on = [latch.name for latch in self.latches.values() if latch.alert]
        return on.count("ClassRecallLow") < MAX_RECALL_ALERTS

    def _follow(
        self, name: AlertName, code: int | None, looks: Looks
    ) -> Iterator[tuple[int, Latch]]:
        def test(some: Looks) -> Signal:
            if code is not None:
                return self._recall(some, code)
            return self._accuracy(some) if name == "AccuracyDropped" else self._crowding(some)

        latch = self.latches.setdefault(f"{name} {code}", Latch(name))
        for start, end in latch.follow(looks, test, self._schedule, self._labels):
            if name == "PredictionCollapse" and not latch.alert:
                self.stereotype = None
            yield self._labels.span(start, end)[1].row, latch

    def _finding(self, look: int, sentence: str, class_: str | None = None) -> Finding:
        if self._suspect[look]:
            return Finding(sentence + SUSPECT, "unknown", class_)
        return Finding(sentence, "model", class_)

    def _accuracy(self, looks: Looks) -> Signal:
        baseline, true = self._baseline, self._true[looks.index]
        shares, rows = shares_of(true)
        # The reference's mix, except that a few labels may not stand for a common class, nor a
        # few classes for all.
        weights = np.minimum(baseline.truth, 4 * shares)
        widest = (weights / np.maximum(2 * baseline.truth, 0.05)).max(axis=1, keepdims=True)
        total = np.maximum(weights.sum(axis=1, keepdims=True), 1e-12)
        weights = weights / total
        now = weighted(weights, self._wrong[looks.index] / np.maximum(true, 1), true)
        then = weighted(weights, baseline.error, baseline.labels)
        tolerance = self._tolerances.accuracy_drop * np.maximum(widest / total, 1)[:, 0]
        return Signal(
            exceeds(looks, now, then, tolerance),
            lambda look: self._finding(
                looks.index[look],
                f"accuracy at the reference's class mix is {1 - now[0][look]:.0%} (on the last"
                f" {rows[look, 0]:,.0f} labels), against {1 - then[0][look]:.0%} in the reference.",
            ),
        )

    def _recalls(self, looks: Looks, codes: slice) -> Floats:
        baseline, true = self._baseline, self._true[looks.index, codes]
        now = self._wrong[looks.index, codes] / np.maximum(true, 1), true
        then = baseline.error[codes], baseline.labels[codes]
        shared = looks.shared_by(len(baseline.classes))
        return exceeds(shared, now, then, self._tolerances.recall_drop)

    def _recall(self, looks: Looks, code: int) -> Signal:
        def explain(look: int) -> Finding:
            at, name = looks.index[look], self._baseline.classes[code]
            rows, wrong = self._true[at, code], self._wrong[at, code]
            sentence = (
                f"the recall of {name} is {1 - wrong / rows:.0%} (on its last {rows:,.0f} labels),"
                f" against {1 - self._baseline.error[code]:.0%} in the reference."
            )
            return self._finding(at, sentence, name)

        return Signal(self._recalls(looks, slice(code, code + 1))[:, 0], explain)

    def _crowding(self, looks: Looks) -> Signal:
        shares, rows = shares_of(self._predicted[looks.index])
        truth = top_shares(shares_of(self._true[looks.index])[0])
        strength = ~self._suspect[looks.index, None] * crowded(
            looks,
            (top_shares(shares), rows),
            (truth + self._excess, rows),
            self._tolerances.crowding,
            choice=class_sets(shares.shape[1])[1],
        )

        def explain(look: int) -> Finding:
            if not looks.holding:
                place = int(strength[look].argmax())
                allowed = float(truth[look, place]), float(self._excess[place])
                classes = top_classes(shares[look], place)
                self.stereotype = Stereotype(classes, *allowed, f"{rows[look, 0]:,.0f} labels")
            return Finding("", "model")

        return Signal(strength.max(axis=1), explain)
