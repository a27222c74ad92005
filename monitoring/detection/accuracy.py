"""The tests on all traffic's labels: accuracy, each class's recall, and overprediction."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from evenhand.core.metrics.summary import SUSPECT_ERROR_RATE
from evenhand.core.schemas.alerts import Alert, AlertName
from evenhand.core.tolerances import Tolerances
from evenhand.monitoring.detection.alert_tracker import (
    AlertTracker,
    Explanation,
    ScanResult,
    Transition,
    WindowTest,
)
from evenhand.monitoring.detection.arrays import Floats, Mask
from evenhand.monitoring.detection.concentration import (
    Overprediction,
    excess_concentration,
    more_concentrated,
    top_classes,
    top_shares,
)
from evenhand.monitoring.detection.label_history import LabelHistory, label_schedule
from evenhand.monitoring.detection.proportions import (
    class_subsets,
    exceeds,
    shares_of,
    standardised_rate,
)
from evenhand.monitoring.detection.reference import ReferenceStatistics
from evenhand.monitoring.detection.schedule import ScanWindows

MAX_RECALL_ALERTS = 20
SUSPECT_LABELS_NOTE = (
    " Nearly all labels disagree with the model, so they may be biased (send complaints with kind"
    " `report`) or mismatched to their predictions."
)


class LabelCounts(NamedTuple):
    """The labelled rows in each of a batch of windows, counted by class."""

    true: Floats
    wrong: Floats
    """By true class."""
    predicted: Floats
    suspect: Mask
    """For each window, whether so many labels are errors that the labels may be at fault."""

    def explanation(self, index: int, sentence: str, class_: str | None = None) -> Explanation:
        if self.suspect[index]:
            return Explanation(sentence + SUSPECT_LABELS_NOTE, "unknown", class_)
        return Explanation(sentence, "model", class_)


class AccuracyDetector:
    """Raises `AccuracyDropped` and `ClassRecallLow` by comparing live labels with the reference's.

    It also finds the `overprediction` that live labels show. That is tracked under the name
    `PredictionCollapse` but is no alert by itself, as labels may be old: `CollapseTest` decides
    whether the current traffic still has it.
    """

    def __init__(
        self, reference: ReferenceStatistics, labels: LabelHistory, tolerances: Tolerances
    ) -> None:
        self._reference, self._labels, self._tolerances = reference, labels, tolerances
        self._schedule = label_schedule(len(reference.classes), tolerances)
        self.trackers: dict[str, AlertTracker] = {}
        """By alert and class. A class has none until its recall is first found to be low."""
        self.overprediction: Overprediction | None = None
        excess = excess_concentration(reference.labelled)
        if not reference.has_labels:
            excess = np.full(len(excess), tolerances.stereotype - tolerances.crowding)
        self._usual_excess = np.maximum(excess, 0)

    def alerts(self) -> list[Alert]:
        """The alerts that are on."""
        on = (tracker.alert for tracker in self.trackers.values() if tracker.alert)
        return [alert for alert in on if alert.alert != "PredictionCollapse"]

    def advance(self, before: int) -> Iterator[Transition]:
        """Run the tests that have fallen due since there were `before` labels."""
        windows = self._schedule.between(before, self._labels.count)
        if not len(windows):
            return
        counts = self._count(windows)
        test = partial(self._test_overprediction, counts)
        for change in self._advance("PredictionCollapse", windows, test):
            self.overprediction = (
                self._overpredicted(counts, change.window) if change.alert else None
            )
            yield change
        if not self._reference.has_labels:
            return
        yield from self._advance("AccuracyDropped", windows, partial(self._test_accuracy, counts))
        strength = self._recall_strength(counts, windows, slice(None)).max(axis=0)
        for code in np.argsort(-strength, kind="stable").tolist():
            tracker = self.trackers.get(f"ClassRecallLow {code}")
            if (tracker and tracker.alert) or (strength[code] >= 1 and self._has_room()):
                test = partial(self._test_recall, counts, code)
                yield from self._advance("ClassRecallLow", windows, test, code)

    def restore(
        self, trackers: dict[str, AlertTracker], overprediction: Overprediction | None
    ) -> None:
        self.trackers, self.overprediction = trackers, overprediction

    def _advance(
        self, name: AlertName, windows: ScanWindows, test: WindowTest, code: int | None = None
    ) -> Iterator[Transition]:
        tracker = self.trackers.setdefault(f"{name} {code}", AlertTracker(name))
        return tracker.advance(windows, test, self._schedule, self._labels)

    def _has_room(self) -> bool:
        return sum(alert.alert == "ClassRecallLow" for alert in self.alerts()) < MAX_RECALL_ALERTS

    def _count(self, windows: ScanWindows) -> LabelCounts:
        labels, size = self._labels, len(self._reference.classes)
        newest = slice(windows.start.min() - labels.count, None)
        label, predicted = (labels.codes(name)[newest] for name in ("label", "predicted"))
        counts = labels.count_cells(2 * label + (label != predicted), 2 * size, windows)
        wrong = counts[:, 1::2]
        true = counts[:, ::2] + wrong
        suspect = wrong.sum(axis=1) >= SUSPECT_ERROR_RATE * true.sum(axis=1)
        return LabelCounts(true, wrong, labels.count_cells(predicted, size, windows), suspect)

    def _test_accuracy(self, counts: LabelCounts, windows: ScanWindows) -> ScanResult:
        reference, true = self._reference, counts.true[windows.index]
        shares, rows = shares_of(true)
        # Classes are weighted as in the reference, with two limits. A class weighs at most four
        # times its share of the window, so that a few labels cannot stand for a common class. And
        # the tolerance widens when few classes are present, so that they cannot stand for all.
        weights = np.minimum(reference.true_shares, 4 * shares)
        widest = (weights / np.maximum(2 * reference.true_shares, 0.05)).max(axis=1, keepdims=True)
        total = np.maximum(weights.sum(axis=1, keepdims=True), 1e-12)
        weights = weights / total
        now = standardised_rate(weights, counts.wrong[windows.index] / np.maximum(true, 1), true)
        then = standardised_rate(weights, reference.error_rates, reference.effective_labels)
        tolerance = self._tolerances.accuracy_drop * np.maximum(widest / total, 1)[:, 0]
        return ScanResult(
            exceeds(windows, now, then, tolerance),
            lambda at: counts.explanation(
                windows.index[at],
                f"accuracy at the reference's class mix is {1 - now[0][at]:.0%} (on the last"
                f" {rows[at, 0]:,.0f} labels), against {1 - then[0][at]:.0%} in the reference.",
            ),
        )

    def _recall_strength(self, counts: LabelCounts, windows: ScanWindows, codes: slice) -> Floats:
        reference, true = self._reference, counts.true[windows.index, codes]
        now = counts.wrong[windows.index, codes] / np.maximum(true, 1), true
        then = reference.error_rates[codes], reference.effective_labels[codes]
        corrected = windows.bonferroni(len(reference.classes))
        return exceeds(corrected, now, then, self._tolerances.recall_drop)

    def _test_recall(self, counts: LabelCounts, code: int, windows: ScanWindows) -> ScanResult:
        def explain(at: int) -> Explanation:
            index, name = windows.index[at], self._reference.classes[code]
            rows, wrong = counts.true[index, code], counts.wrong[index, code]
            sentence = (
                f"the recall of {name} is {1 - wrong / rows:.0%} (on its last {rows:,.0f} labels),"
                f" against {1 - self._reference.error_rates[code]:.0%} in the reference."
            )
            return counts.explanation(index, sentence, name)

        strength = self._recall_strength(counts, windows, slice(code, code + 1))
        return ScanResult(strength[:, 0], explain)

    def _overprediction_strength(self, counts: LabelCounts, windows: ScanWindows) -> Floats:
        """By window and by the number of top classes."""
        shares, rows = shares_of(counts.predicted[windows.index])
        true_shares = top_shares(shares_of(counts.true[windows.index])[0])
        return ~counts.suspect[windows.index, None] * more_concentrated(
            windows,
            (top_shares(shares), rows),
            (true_shares + self._usual_excess, rows),
            self._tolerances.crowding,
            log_comparisons=class_subsets(shares.shape[1])[1],
        )

    def _test_overprediction(self, counts: LabelCounts, windows: ScanWindows) -> ScanResult:
        strength = self._overprediction_strength(counts, windows).max(axis=1)
        return ScanResult(strength, lambda _: Explanation("", "model"))

    def _overpredicted(self, counts: LabelCounts, window: ScanWindows) -> Overprediction:
        """The best proved overprediction in a single window."""
        subset = int(self._overprediction_strength(counts, window).argmax())
        shares, rows = shares_of(counts.predicted[window.index.item()])
        true_shares = top_shares(shares_of(counts.true[window.index.item()])[0])
        return Overprediction(
            top_classes(shares, subset),
            float(true_shares[subset]),
            float(self._usual_excess[subset]),
            f"{rows.item():,.0f} labels",
        )
