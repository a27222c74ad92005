"""The tests on all traffic's labels: accuracy, each class's recall, and overprediction."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from evenhand.core.metrics.summary import SUSPECT_ERROR_RATE
from evenhand.core.outcomes import Outcomes
from evenhand.core.schemas.alerts import Alert, AlertName
from evenhand.core.tolerances import Tolerances
from evenhand.monitoring.detection.alert_tracker import (
    AlertTracker,
    Explanation,
    ScanResult,
    Transition,
    WindowTest,
)
from evenhand.monitoring.detection.arrays import Floats, Ints, Mask, grown
from evenhand.monitoring.detection.concentration import (
    Overprediction,
    excess_concentration,
    more_concentrated,
    top_classes,
    top_shares,
)
from evenhand.monitoring.detection.label_history import LabelHistory
from evenhand.monitoring.detection.proportions import (
    EXACT_ROWS,
    chi_square_of_rises,
    class_subsets,
    critical_value,
    exceeds,
    shares_of,
    standardised_rate,
)
from evenhand.monitoring.detection.reference import MIN_ROWS, ReferenceStatistics
from evenhand.monitoring.detection.row_history import MAX_ROWS, history_schedule
from evenhand.monitoring.detection.schedule import ScanWindows
from evenhand.monitoring.detection.settled_past import NEW_STRENGTH, SettledPast
from evenhand.monitoring.detection.wording import class_error

MAX_RECALL_ALERTS = 20
PAST_LABELS = 16_384
REFERENCE, PAST, CHANCE = range(3)
"""What live labels are compared with."""
BASELINE_WORDS = "in the reference", "on earlier labels", "by guessing"
MIN_APPROVAL_LABELS, MAX_APPROVAL_LABELS, APPROVAL_ERRORS = 128, 4_096, 2.5
"""Labels show no loss when the fall is this many standard errors under the tolerance."""
SUSPECT_LABELS_NOTE = (
    " Nearly all labels disagree with the model, so they may be biased (send complaints with kind"
    " `report`) or mismatched to their predictions."
)


type ErrorRate = tuple[Floats, Floats]
"""Rates, and their effective sample sizes."""


class ErrorCounts(NamedTuple):
    """Labelled rows by true class, along the last axis."""

    true: Floats
    wrong: Floats

    @classmethod
    def of_cells(cls, counts: Floats) -> Self:
        """From counts of `_cells`."""
        return cls(counts[..., ::2] + counts[..., 1::2], counts[..., 1::2])

    @property
    def rates(self) -> Floats:
        return self.wrong / np.maximum(self.true, 1e-9)

    def at(self, index: Ints, classes: slice = slice(None)) -> ErrorCounts:
        return ErrorCounts(self.true[index, classes], self.wrong[index, classes])


class LabelCounts(NamedTuple):
    """The labelled rows in each of a batch of windows, and in its baselines."""

    now: ErrorCounts
    baselines: dict[int, ErrorCounts]
    predicted: Floats
    suspect: Mask
    """For each window, whether so many labels are errors that the labels may be at fault."""
    worse: Mask
    """For each window, whether a cheap bound leaves room for a fall in accuracy or in a recall."""


class AccuracyDetector:
    """Raises `AccuracyDropped` and `ClassRecallLow`, against the reference and earlier labels.

    It also finds the `overprediction` that live labels show. That is tracked under the name
    `PredictionCollapse` but is no alert by itself, as labels may be old: `CollapseTest` decides
    whether the current traffic still has it.
    """

    def __init__(
        self,
        reference: ReferenceStatistics,
        labels: LabelHistory,
        tolerances: Tolerances,
        outcomes: Outcomes,
    ) -> None:
        self._positive = outcomes.positive
        self._reference, self._labels, self._tolerances = reference, labels, tolerances
        self._size = len(reference.classes)
        self._schedule = history_schedule(self._size, tolerances)
        self.trackers: dict[str, AlertTracker] = {}
        """By alert and class. A class has none until its recall is first found to be low."""
        self.overprediction: Overprediction | None = None
        excess = excess_concentration(reference.labelled)
        if not reference.has_labels:
            excess = np.full(len(excess), tolerances.stereotype - tolerances.crowding)
        self._usual_excess = np.maximum(excess, 0)
        rows = reference.effective_labels
        self._usual = ErrorCounts(rows, rows * reference.error_rates)
        self._past = SettledPast(PAST_LABELS)
        self._past.start_at(np.zeros(1, np.int64))
        self._past_cells = np.zeros(2 * self._size)
        """The whole settled past, which the history will drop in time."""

    @property
    def usual_accuracy(self) -> float | None:
        """That of the reference which labels are compared with."""
        return self._reference.accuracy if self._reference.has_labels else None

    @property
    def has_baseline(self) -> bool:
        return self._reference.has_labels or len(self._labels) >= 2 * MIN_ROWS

    def alert_trackers(self) -> list[AlertTracker]:
        return [each for each in self.trackers.values() if each.name != "PredictionCollapse"]

    def advance(self, before: int) -> Iterator[Transition]:
        """Run the tests that have fallen due since there were `before` labels."""
        windows = self._schedule.between(before, self._labels.count)
        if not len(windows):
            return
        counts = self._count(windows)
        test = partial(self._test_overprediction, counts)
        for change in self._advance("PredictionCollapse", windows, test):
            assert change.window
            self.overprediction = self._overpredicted(counts, change.window) if change.on else None
            yield change
        # Each change of `AccuracyDropped` alters the settled past, so the tests restart there.
        while len(windows):
            test = partial(self._screen_accuracy, counts)
            turn = next(self._advance("AccuracyDropped", windows, test), None)
            end = turn.window.end.item() if turn and turn.window else self._labels.count
            yield from self._advance_recalls(counts, windows[windows.end <= end])
            if not (turn and turn.window):
                return
            if turn.on:
                self._past.stop_at(turn.window.start.item())
            else:
                self._past.resume_at(end)
            yield turn
            if len(windows := windows[windows.end > end]):
                windows = replace(windows, index=np.arange(len(windows)))
                counts = self._count(windows)

    def shows_no_loss(self, alert: Alert, rows: Ints) -> Mask:
        """At each of these rows, whether labels since the alert put the loss within tolerance."""
        chosen, start, end = self._labels_since(alert, rows)
        if not (enough := end - start >= MIN_APPROVAL_LABELS).any():
            return enough
        cells = self._cells()[chosen]
        count = self._labels.count
        spans = start - len(cells) + count, end - len(cells) + count
        now = ErrorCounts.of_cells(self._labels.count_cells(cells, 2 * self._size, *spans))
        earlier = count - np.count_nonzero(self._after(alert.onset_row or 0, alert.onset_time))
        past = self._count_past(np.array([earlier]))
        usual = ErrorCounts(self._usual.true + past.true, self._usual.wrong + past.wrong)
        (error, labels), (usual_error, usual_labels), _ = _at_usual_mix(now, usual)
        variance = sum(
            np.maximum(rate * (1 - rate), 0.01) / np.maximum(size, 1e-9)
            for rate, size in ((error, labels), (usual_error, usual_labels))
        )
        at_most = error - usual_error + APPROVAL_ERRORS * np.sqrt(variance)
        return np.asarray(enough & (at_most <= self._tolerances.accuracy_drop))

    def no_loss_since(self, alert: Alert, row: int) -> tuple[float, float] | None:
        """The times of the oldest and newest label that `shows_no_loss` at this row, if they do."""
        if not self.shows_no_loss(alert, np.array([row]))[0]:
            return None
        chosen, start, end = self._labels_since(alert, np.array([row]))
        oldest, newest = self._labels.columns["time"][chosen[[start[0], end[0] - 1]]].tolist()
        return oldest, newest

    def state(self) -> dict[str, NDArray[Any]]:
        return {"past_span": self._past.spans.copy(), "past_cells": self._past_cells}

    def restore(
        self,
        state: Mapping[str, NDArray[Any]],
        trackers: dict[str, AlertTracker],
        overprediction: Overprediction | None,
    ) -> None:
        self.trackers, self.overprediction = trackers, overprediction
        self._past.spans, self._past_cells = (
            state["past_span"].copy(),
            grown(state["past_cells"], 2 * self._size),
        )

    def _after(self, row: int, time: float | None) -> Mask:
        """Which labels are of predictions from that moment on."""
        too_old = np.asarray(self._labels.columns["time"], np.float64) < (time or -np.inf)
        return np.asarray((self._labels.codes("row") >= row) & ~too_old)

    def _labels_since(self, alert: Alert, rows: Ints) -> tuple[Ints, Ints, Ints]:
        """The labels of the alert's group since it turned on, and the span known at each row."""
        own = np.arange(len(self._labels))[self._labels.rows_of((alert.attribute, alert.group))]
        chosen = own[self._after(alert.row, alert.time)[own]]
        end = np.searchsorted(np.sort(self._labels.codes("row")[chosen]), rows, side="right")
        # Rows that came in one upload may share a time, so the count bounds them too.
        length = np.minimum(rows - alert.row, MAX_APPROVAL_LABELS)
        return chosen, np.maximum(end - length, 0), end

    def _advance(
        self, name: AlertName, windows: ScanWindows, test: WindowTest, code: int | None = None
    ) -> Iterator[Transition]:
        tracker = self.trackers.setdefault(f"{name} {code}", AlertTracker(name))
        return tracker.advance(windows, test, self._schedule, self._labels)

    def _advance_recalls(self, counts: LabelCounts, windows: ScanWindows) -> Iterator[Transition]:
        tested = windows[counts.worse[windows.index]]
        by_baseline = self._recall_strength(counts, tested, slice(None))
        strength = _strongest(by_baseline).max(axis=0, initial=0)
        for code in np.argsort(-strength, kind="stable").tolist():
            tracker = self.trackers.get(f"ClassRecallLow {code}")
            if (tracker and tracker.alert) or (strength[code] >= 1 and self._has_room()):
                test = partial(self._test_recall, counts, code)
                yield from self._advance("ClassRecallLow", windows, test, code)

    def _has_room(self) -> bool:
        on = [each for each in self.trackers.values() if each.alert]
        return sum(each.name == "ClassRecallLow" for each in on) < MAX_RECALL_ALERTS

    def _cells(self, since: int = 0) -> Ints:
        """Each label's true class, twice, plus 1 for an error; from that position to the newest."""
        newest = slice(min(since - self._labels.count, -1), None)
        label, predicted = (self._labels.columns[name][newest] for name in ("label", "predicted"))
        return np.asarray(2 * np.asarray(label, np.int64) + (label != predicted))

    def _count(self, windows: ScanWindows) -> LabelCounts:
        labels, first, spans = self._labels, int(windows.start.min()), (windows.start, windows.end)
        now = ErrorCounts.of_cells(labels.count_cells(self._cells(first), 2 * self._size, *spans))
        baselines = {PAST: self._count_past(windows.start)}
        if self._reference.has_labels:
            usual = (np.broadcast_to(part, now.true.shape) for part in self._usual)
            baselines = {REFERENCE: ErrorCounts(*usual)} | baselines
        predicted = labels.codes("predicted")[first - labels.count :]
        suspect = now.wrong.sum(axis=1) >= SUSPECT_ERROR_RATE * now.true.sum(axis=1)
        bounds = [
            chi_square_of_rises(now.wrong, now.true, usual.rates, usual.true)
            for usual in baselines.values()
        ]
        worse = np.max(bounds, axis=0) > critical_value(windows.neg_log_alpha)
        by_prediction = labels.count_cells(predicted, self._size, *spans)
        return LabelCounts(now, baselines, by_prediction, suspect, worse)

    def _count_past(self, positions: Ints) -> ErrorCounts:
        """The settled past before each of these positions."""
        labels, (start, end) = self._labels, self._past.before(positions)
        whole = end == self._past.spans[0, 1]
        counts = np.zeros((len(end), 2 * self._size))
        if (held := labels.count - start[0] <= MAX_ROWS) or not whole.all():
            ends = np.append(end, min(self._past.spans[0, 1], labels.count))
            starts, cells = np.full(len(ends), start[0]), self._cells(int(start[0]))
            found = labels.count_cells(cells, 2 * self._size, starts, ends)
            counts, self._past_cells = found[:-1], found[-1] if held else self._past_cells
        counts[whole] = self._past_cells
        return ErrorCounts.of_cells(counts)

    def _explanation(
        self, counts: LabelCounts, index: int, sentence: str, baseline: int, *, is_new: bool
    ) -> Explanation:
        if counts.suspect[index]:
            return Explanation(sentence + SUSPECT_LABELS_NOTE, "unknown", measure=baseline)
        return Explanation(sentence, "inputs" if is_new else "unknown", measure=baseline)

    def _screen_accuracy(self, counts: LabelCounts, windows: ScanWindows) -> ScanResult:
        if windows.firing or not self._reference.has_labels:
            return self._test_accuracy(counts, windows)
        worse = counts.worse[windows.index]
        return self._test_accuracy(counts, windows[worse]).spread_over(worse)

    def _test_accuracy(self, counts: LabelCounts, windows: ScanWindows) -> ScanResult:
        now, tolerance = counts.now.at(windows.index), self._tolerances.accuracy_drop
        sides: dict[int, tuple[ErrorRate, ErrorRate]] = {}
        strength = {}
        for baseline, usual in counts.baselines.items():
            live, then, widening = _at_usual_mix(now, usual.at(windows.index))
            sides[baseline] = live, then
            strength[baseline] = exceeds(
                windows.bonferroni(2), live, then, tolerance * widening, lenient=baseline == PAST
            )
        if not self._reference.has_labels:
            sides[CHANCE] = live, guessing = _beside_chance(now, counts.predicted[windows.index])
            floor = np.maximum(guessing[0] - 2 * tolerance, 0), guessing[1]
            strength[CHANCE] = exceeds(windows.bonferroni(2), live, floor, tolerance)

        def explain(at: int) -> Explanation:
            baseline = next(each for each, found in strength.items() if found[at] >= 1)
            (error, _), (usual, _) = sides[baseline]
            measure = (
                "balanced accuracy" if baseline == CHANCE else "accuracy at the usual class mix"
            )
            sentence = (
                f"{measure} is {1 - error[at]:.0%} (on the last {now.true[at].sum():,.0f} labels),"
                f" against {1 - usual[at]:.0%} {BASELINE_WORDS[baseline]}."
            )
            is_new = bool(strength[PAST][at] >= NEW_STRENGTH)
            return self._explanation(counts, windows.index[at], sentence, baseline, is_new=is_new)

        def effect(baseline: int) -> tuple[Floats, Floats]:
            (error, labels), (usual, _) = sides[baseline]
            return (error - usual) * (baseline != CHANCE), 0.5 / np.sqrt(labels + 1e-9)

        return ScanResult(_strongest(strength), explain, effect)

    def _recall_strength(
        self, counts: LabelCounts, windows: ScanWindows, codes: slice
    ) -> dict[int, Floats]:
        now, corrected = counts.now.at(windows.index, codes), windows.bonferroni(2 * self._size)
        usual = {key: each.at(windows.index, codes) for key, each in counts.baselines.items()}
        tolerance = self._tolerances.recall_drop
        return {
            key: exceeds(corrected, (now.rates, now.true), (each.rates, each.true), tolerance)
            for key, each in usual.items()
        }

    def _test_recall(self, counts: LabelCounts, code: int, windows: ScanWindows) -> ScanResult:
        own, name = slice(code, code + 1), self._reference.classes[code]
        strength = {k: s[:, 0] for k, s in self._recall_strength(counts, windows, own).items()}
        now = counts.now.at(windows.index, own)
        error, labels = now.rates[:, 0], now.true[:, 0]
        usual = {k: each.at(windows.index, own).rates[:, 0] for k, each in counts.baselines.items()}

        def explain(at: int) -> Explanation:
            baseline = next(each for each, found in strength.items() if found[at] >= 1)
            figure, shown = class_error(name, self._positive)
            sentence = (
                f"the {figure} is {shown(error[at])} (on its last {labels[at]:,.0f} labels),"
                f" against {shown(usual[baseline][at])} {BASELINE_WORDS[baseline]}."
            )
            is_new = bool(strength[PAST][at] >= NEW_STRENGTH)
            found = self._explanation(counts, windows.index[at], sentence, baseline, is_new=is_new)
            return found._replace(class_=name)

        return ScanResult(
            _strongest(strength),
            explain,
            lambda baseline: (error - usual[baseline], 0.5 / np.sqrt(labels + 1e-9)),
        )

    def _overprediction_strength(self, counts: LabelCounts, windows: ScanWindows) -> Floats:
        """By window and by the number of top classes."""
        shares, rows = shares_of(counts.predicted[windows.index])
        true_shares = top_shares(shares_of(counts.now.true[windows.index])[0])
        return ~counts.suspect[windows.index, None] * more_concentrated(
            windows,
            (top_shares(shares), rows),
            (true_shares + self._usual_excess, rows),
            self._tolerances.crowding,
            log_comparisons=class_subsets(shares.shape[1])[1],
        )

    def _test_overprediction(self, counts: LabelCounts, windows: ScanWindows) -> ScanResult:
        strength = self._overprediction_strength(counts, windows).max(axis=1)
        return ScanResult(strength, lambda _: Explanation("", "unknown"))

    def _overpredicted(self, counts: LabelCounts, window: ScanWindows) -> Overprediction:
        """The best proved overprediction in a single window."""
        subset = int(self._overprediction_strength(counts, window).argmax())
        shares, rows = shares_of(counts.predicted[window.index.item()])
        true_shares = top_shares(shares_of(counts.now.true[window.index.item()])[0])
        return Overprediction(
            top_classes(shares, subset),
            float(true_shares[subset]),
            float(self._usual_excess[subset]),
            f"{rows.item():,.0f} labels",
        )


def _strongest(by_baseline: Mapping[int, Floats]) -> Floats:
    return np.asarray(np.stack(list(by_baseline.values())).max(axis=0))


def _at_usual_mix(now: ErrorCounts, usual: ErrorCounts) -> tuple[ErrorRate, ErrorRate, Floats]:
    """Both error rates at the baseline's class mix, and the factor by which the tolerance widens.

    A class weighs at most four times its share of the window, so that a few labels cannot stand for
    a common class. And the tolerance widens when few classes are present, so that they cannot stand
    for all.
    """
    mix = shares_of(usual.true)[0]
    weights = np.minimum(mix, 4 * shares_of(now.true)[0])
    widest = (weights / np.maximum(2 * mix, 0.05)).max(axis=1, keepdims=True)
    total = np.maximum(weights.sum(axis=1, keepdims=True), 1e-12)
    live, then = (standardised_rate(weights / total, of.rates, of.true) for of in (now, usual))
    return live, then, np.maximum(widest / total, 1)[:, 0]


def _beside_chance(now: ErrorCounts, predicted: Floats) -> tuple[ErrorRate, ErrorRate]:
    """The balanced error rate, and that of guessing with the same shares of predictions."""
    weights, classes = shares_of(np.sign(now.true))
    guessing = (weights * (1 - shares_of(predicted)[0])).sum(axis=1)
    size = np.where(classes[:, 0] > 1, EXACT_ROWS, 0.0)
    return standardised_rate(weights, now.rates, now.true), (guessing, size)
