"""The tests that need no labels, on all of a model's predictions or on one group's."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from evenhand.core.prediction_log import PredictionLog
from evenhand.core.schemas.alerts import Alert, AlertCause, AlertName
from evenhand.core.tolerances import Tolerances
from evenhand.monitoring.detection.baseline import Baseline
from evenhand.monitoring.detection.collapse import Collapse
from evenhand.monitoring.detection.concentration import Stereotype, take, top_classes
from evenhand.monitoring.detection.evidence import class_sets, divergence, exceeds, shares_of
from evenhand.monitoring.detection.label_shift import LabelShiftFit
from evenhand.monitoring.detection.labels import Labels
from evenhand.monitoring.detection.latch import Finding, Latch, Signal
from evenhand.monitoring.detection.looks import Floats, Looks, Mask, Schedule, power_of_two
from evenhand.monitoring.detection.residuals import Residuals
from evenhand.monitoring.detection.windows import CONFIDENCE, SCORED, UNUSABLE, Rows, Windows

LONGEST, MAX_FOR_A_PAGE = 16_384, 4_096
THIN_CLASS = 30
BEAR_OUT = 6.0
"""The nats with which labels show a changed crowd to stop a page; ending one takes thrice that."""
DESERTED = 16
"""A group's alerts end when its rows come this many times more slowly than when they began."""


@dataclass(frozen=True, slots=True)
class Setup:
    """What all the streams of one model version share."""

    tolerances: Tolerances
    baseline: Baseline
    residuals: Residuals
    misfit: LabelShiftFit
    fine: Schedule
    coarse: Schedule

    @classmethod
    def of(cls, reference: PredictionLog, tolerances: Tolerances) -> Setup:
        baseline = Baseline(reference, tolerances)
        residuals = Residuals(reference, baseline)
        # A look costs in proportion to the classes, so with many there are fewer looks.
        step = min(max(4, power_of_two(len(reference.classes) / 64)), 256)
        budget = tolerances.rows_per_false_alarm
        fine, coarse = (
            Schedule(
                step=every,
                shortest=max(shortest, 2 * every),
                longest=longest,
                looks=looks,
                rows_per_false_alarm=budget,
            )
            for every, shortest, longest, looks in (
                (step, 16, LONGEST, 8),
                (max(16, 2 * step), 32, MAX_FOR_A_PAGE, 4),
            )
        )
        misfit = LabelShiftFit(baseline, residuals, tolerances)
        return cls(tolerances, baseline, residuals, misfit, fine, coarse)


class Stream:
    """Watches for a collapse and for unusable inputs."""

    ALERTS: tuple[AlertName, ...] = ("PredictionCollapse", "InputsUnusable")

    def __init__(
        self, setup: Setup, labels: Labels, attribute: str | None = None, group: str | None = None
    ) -> None:
        self._setup, self._labels, self._place = setup, labels, (attribute, group)
        self._classes = setup.baseline.classes
        schedule = setup.coarse if attribute else setup.fine
        self.windows = Windows(len(self._classes), 3 + setup.residuals.size, schedule)
        self.latches = {name: Latch(name, attribute, group) for name in self.ALERTS}
        self.stereotypes: list[Stereotype] = []
        self.past = np.zeros(self.windows.totals.shape[1])
        """In a collapse, the sums of the traffic before it; else those of all past collapses."""
        self.pace = 0.0
        """The model's rows for each of this stream's, when its latest alert turned on."""
        usual = setup.baseline.usual_shares(attribute, group)
        self._collapse = Collapse(self._classes, usual, setup.misfit, setup.tolerances)
        self._usual_unusable = setup.baseline.usual_unusable(attribute, group)

    def observe(self, rows: Rows) -> Iterator[tuple[int, Latch]]:
        """Each change, as its row and its latch."""
        before = self.windows.count
        self.windows.add(rows)
        if len(looks := self._setup.coarse.between(before, self.windows.count)):
            yield from self._follow_collapse(looks)
            if self.windows.totals[-1, len(self._classes) + UNUSABLE]:
                yield from self._follow("InputsUnusable", looks, self._unusable)

    def look_again(self) -> Iterator[tuple[int, Latch]]:
        """For when the `stereotypes` have changed."""
        if not self.latches["PredictionCollapse"].alert:
            self.windows.thin()
            yield from self._follow_collapse(self._setup.coarse.back_from(self.windows.marks))

    def start_afresh(self, name: AlertName) -> None:
        if name == "PredictionCollapse" and self.latches[name].alert:
            self.past = self.windows.totals[-1] - self.past
        self.latches[name].release(self.windows.count)

    def expire(self, row: int) -> None:
        """A group that has lost its traffic cannot show that it has recovered."""
        firing = [name for name, latch in self.latches.items() if latch.alert]
        last_mark = self.windows.stamps[-2, 0]
        if firing and row - last_mark > DESERTED * self._setup.coarse.step * self.pace:
            for name in firing:
                self.start_afresh(name)

    def _follow(
        self,
        name: AlertName,
        looks: Looks,
        test: Callable[[Looks], Signal],
        schedule: Schedule | None = None,
    ) -> Iterator[tuple[int, Latch]]:
        latch = self.latches[name]
        for start, end in latch.follow(looks, test, schedule or self._setup.coarse, self.windows):
            began, ended = self.windows.span(start, end)
            if latch.alert:
                self.pace = max((ended.row - began.row) / (end - start), 1)
            if name == "PredictionCollapse":
                self.past = self.windows.upto(start if latch.alert else end) - self.past
            yield ended.row, latch

    def _follow_collapse(self, looks: Looks) -> Iterator[tuple[int, Latch]]:
        baseline = self._setup.baseline

        def earlier(some: Looks) -> Floats:
            if some.holding:
                return np.tile(self.past, (len(some), 1))
            return self.windows.upto(some.start) - self.past

        def borne_out(some: Looks, classes: list[int], least: Floats) -> Mask:
            rows = self.windows.stamps[np.searchsorted(self.windows.marks, some.end), 0]
            shares, labels = self._labels.latest_shares(self._place, rows, classes)
            usual = (baseline.truth if baseline.has_labels else baseline.shares)[classes].sum()
            sure = labels * divergence(shares, np.asarray(usual)) >= BEAR_OUT * (
                1 + 2 * some.holding
            )
            return np.asarray((sure & (shares >= np.maximum(least, usual)[:, None])).any(axis=1))

        def test(some: Looks) -> Signal:
            sums = self.windows.over(some.start, some.end)
            return self._collapse.test(some, sums, earlier, self.stereotypes, borne_out)

        return self._follow("PredictionCollapse", looks, test)

    def _unusable(self, looks: Looks) -> Signal:
        rows = looks.end - looks.start
        share = self.windows.values_over(looks.start, looks.end)[:, UNUSABLE] / rows
        tolerance = self._setup.tolerances.unusable_rise
        return Signal(
            exceeds(looks, (share, rows), self._usual_unusable, tolerance),
            lambda look: Finding(
                f"{share[look]:.0%} of the inputs (the last {rows[look]:,}) are blank, silent,"
                f" faceless or refused, against {self._usual_unusable[0]:.0%} in the reference.",
                "unknown",
            ),
        )


class WholeStream(Stream):
    """All traffic, which is also held against the reference. A group need not resemble that."""

    ALERTS = (*Stream.ALERTS, "ModelDegraded", "ClassMixDrift")

    def observe(self, rows: Rows) -> Iterator[tuple[int, Latch]]:
        before, setup = self.windows.count, self._setup
        yield from super().observe(rows)
        coarse = setup.coarse.between(before, self.windows.count)
        if rows.values[:, SCORED].any():
            fine = setup.fine.between(before, self.windows.count)
            yield from self._follow("ModelDegraded", fine, self._degraded, setup.fine)
        else:
            latch = self.latches["ModelDegraded"]
            latch.hold = latch.hold and setup.coarse.at_least(latch.hold)
            yield from self._follow("ModelDegraded", coarse, self._degraded)
        yield from self._follow("ClassMixDrift", coarse, self._drift)

    def _degraded(self, looks: Looks) -> Signal:
        misfit, size = self._setup.misfit, len(self._classes)
        odd = misfit.worth_a_look(looks, self.windows.values_over(looks.start, looks.end))
        strength = np.zeros(len(looks))
        if len(some := looks[odd]):
            strength[odd] = misfit.strength(some, self.windows.over(some.start, some.end))

        def explain(look: int) -> Finding:
            sums = self.windows.over(looks.start[[look]], looks.end[[look]])
            shares, rows = shares_of(sums[0, :size])
            usual = self._setup.baseline.shares
            moved = int((shares - usual).argmax())
            sentence = (
                f"the outputs fit no mix of true classes: the last {rows[0]:,.0f} lie"
                f" {misfit.distance(sums)[0]:.2g} standard deviations from the nearest. Among them"
                f" {take(self._classes, [moved])} {shares[moved]:.0%}"
                f" (reference: {usual[moved]:.0%})"
            )
            if count := sums[0, size + SCORED]:
                sentence += (
                    f", and the mean confidence is {sums[0, size + CONFIDENCE] / count:.0%}"
                    f" (reference: {self._setup.residuals.confidence:.0%})"
                )
            return Finding(f"{sentence}.", "model")

        return Signal(strength, explain)

    def _drift(self, looks: Looks) -> Signal:
        baseline, misfit = self._setup.baseline, self._setup.misfit
        sums = self.windows.over(looks.start, looks.end)
        shares, rows = shares_of(sums[:, : len(self._classes)])
        gains = shares - baseline.shares
        order = np.argsort(-gains, axis=1)
        sizes, choice = class_sets(len(self._classes))
        now = np.take_along_axis(shares, order, axis=1).cumsum(axis=1)[:, sizes - 1]
        then = baseline.shares[order].cumsum(axis=1)[:, sizes - 1]
        tolerance = self._setup.tolerances.class_mix
        strength = exceeds(looks, (now, rows), (then, baseline.rows), tolerance, choice=choice)

        def explain(look: int) -> Finding:
            place = int(strength[look].argmax())
            classes = top_classes(gains[look], place)
            doubt = misfit.strength(looks[look : look + 1], sums[look : look + 1])[0]
            cause: AlertCause = "population"
            if doubt >= 1 or baseline.labels[classes[0]] < THIN_CLASS:
                cause = "unknown"
            return Finding(
                f"{take(self._classes, classes)} {now[look, place]:.0%} of the predictions (the"
                f" last {rows[look, 0]:,.0f}), against {then[look, place]:.0%} in the reference.",
                cause,
                self._classes[classes[0]] if len(classes) == 1 else None,
            )

        return Signal(strength.max(axis=1), explain)


def raised(changes: Iterator[tuple[int, Latch]]) -> list[Alert]:
    return [latch.alert for _, latch in changes if latch.alert]
