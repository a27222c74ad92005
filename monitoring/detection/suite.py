"""Feeds rows and labels to every detector of one model version, in the order in which they came."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenhand.core.categorical import MISSING, Categorical
from evenhand.core.group_registry import Admission, GroupRegistry
from evenhand.core.outcomes import Outcomes
from evenhand.core.prediction_log import PredictionLog, section
from evenhand.core.schemas.alerts import Alert
from evenhand.core.schemas.status import LeftOutReason
from evenhand.core.tolerances import Tolerances
from evenhand.monitoring.detection.accuracy import AccuracyDetector
from evenhand.monitoring.detection.alert_tracker import AlertTracker, EventTime, Transition
from evenhand.monitoring.detection.arrays import Floats, Ints, Mask
from evenhand.monitoring.detection.concentration import Overprediction, find_overprediction
from evenhand.monitoring.detection.context import DetectorContext
from evenhand.monitoring.detection.coverage import HORIZON_ROWS, CoverageTracker
from evenhand.monitoring.detection.crowd_accuracy import CrowdAccuracy
from evenhand.monitoring.detection.group_gaps import GroupGapDetector
from evenhand.monitoring.detection.group_streams import GroupStreamDetector
from evenhand.monitoring.detection.label_history import LabelHistory
from evenhand.monitoring.detection.overall_stream import OverallStreamDetector
from evenhand.monitoring.detection.prefix_sums import (
    CONFIDENCE,
    FIRST_RESIDUAL,
    RESIDUALS,
    SCORED,
    UNUSABLE,
    RowFeatures,
)
from evenhand.monitoring.detection.reference import ReferenceStatistics, unusable
from evenhand.monitoring.detection.repeats import RepeatFilter
from evenhand.monitoring.detection.residuals import scored
from evenhand.monitoring.detection.saved_state import (
    SavedSelection,
    SavedStreams,
    SuiteMetadata,
    upgraded,
)
from evenhand.monitoring.detection.selection_rates import SelectionRateDetector
from evenhand.monitoring.detection.subjects import SubjectSampler

type OverpredictionChanges = list[tuple[int, Overprediction | None]]
"""The rows from which labels show an overprediction, or stop showing one."""


class DetectorSuite:
    """Owns all the detectors of one model version, and passes each the rows that it tests.

    Every log that it is given must have been admitted by `groups`.
    """

    def __init__(
        self,
        reference: PredictionLog,
        groups: GroupRegistry,
        tolerances: Tolerances,
        *,
        outcomes: Outcomes,
        for_accuracy: PredictionLog | None,
    ) -> None:
        self.context = context = DetectorContext.fit(reference, tolerances, outcomes)
        self.now = EventTime(0, float("nan"))
        """The number of rows so far, and the latest time among them."""
        self.labels = LabelHistory(groups)
        labelled = context.reference
        if for_accuracy and not labelled.has_labels:
            labelled = ReferenceStatistics(for_accuracy, tolerances)
        self.accuracy = AccuracyDetector(labelled, self.labels, tolerances, outcomes)
        self.gaps = GroupGapDetector(reference.classes, self.labels, groups, tolerances, outcomes)
        self.selection = SelectionRateDetector(
            reference.classes, outcomes.favourable, groups, tolerances
        )
        self.overall = OverallStreamDetector(context, self.labels, self.accuracy)
        self.by_group = GroupStreamDetector(context, self.labels, self.accuracy, self.overall)
        self.coverage = CoverageTracker()
        self.crowd = CrowdAccuracy(reference, context.reference)
        self._repeats = RepeatFilter(reference)
        self._prediction_sampler = SubjectSampler(tolerances.subject_seconds)
        self._label_sampler = SubjectSampler(tolerances.subject_seconds)
        self._reference_overprediction = find_overprediction(reference, tolerances)
        self._set_overprediction(None)

    def trackers(self) -> Iterator[AlertTracker]:
        yield from self.overall.trackers.values()
        yield from self.by_group.trackers.values()
        yield from self.accuracy.alert_trackers()
        yield from self.gaps.trackers.values()
        yield from self.selection.trackers.values()
        yield self.coverage.tracker

    def alerts(self) -> list[Alert]:
        """The alerts that are on."""
        return [tracker.alert for tracker in self.trackers() if tracker.alert]

    def release(self, admission: Admission) -> list[Transition]:
        """Forget the groups that have lost their places."""
        self.labels.release(admission)
        return [
            *self.by_group.release(admission, self.now),
            *self.gaps.release(admission, self.now),
            *self.selection.release(admission, self.now),
        ]

    def observe(
        self,
        log: PredictionLog,
        *,
        with_labels: bool,
        left_out: Mapping[LeftOutReason, float],
        unplaced: Mapping[str, float],
    ) -> list[Transition]:
        """`left_out` has rows that came among these, and `unplaced` those that lack a group."""
        numbers = self.now.row + 1 + np.arange(len(log))
        times = np.full(len(log), np.nan) if log.time is None else log.time
        found, changes = self._add_labels(log, numbers, times) if with_labels else ([], [])
        sampled = self._prediction_sampler.sample(replace(log, label=None), numbers)
        repeated = sampled & self._repeats.repeated(log)
        counted = sampled & ~repeated
        thinned: dict[LeftOutReason, int] = {
            "same_subject": int((~sampled).sum()),
            "repeated": int(repeated.sum()),
        }
        self.coverage.count(int(counted.sum()), thinned)
        found += self._advance_coverage(counted, repeated, times, left_out, unplaced)
        sample = log if counted.all() else log[counted]
        rows = self._features(sample, numbers[counted], times[counted])
        self.crowd.add(sample)
        self.now = EventTime(int(numbers[-1]), float(np.fmax.reduce(times, initial=self.now.time)))
        overall = self._observe_overall(rows, changes)
        found += overall + self._observe_groups(sample, rows, overall)
        found += self.selection.observe(sample, rows.number, rows.time)
        if repeated.any():
            self.by_group.count_repeats(
                replace(log, scores=None)[repeated].groups, numbers[repeated]
            )
        return [*found, *self.by_group.check_silence(self.now)]

    def start_afresh(self, *, after: float) -> list[Transition]:
        overall, *others = (
            list(each.start_afresh(self.now, after=after))
            for each in (self.overall, self.by_group, self.selection)
        )
        return [*overall, *chain(*others, *map(self.by_group.follow, overall))]

    def leave_out(self, left_out: Mapping[LeftOutReason, int]) -> list[Transition]:
        """As `observe`, where no row at all is to be watched."""
        tolerance = self.context.tolerances.unwatched
        return list(self.coverage.advance(0, left_out, {}, self.now, tolerance))

    def observe_labels(self, log: PredictionLog) -> list[Transition]:
        found, _ = self._add_labels(log, *(np.full(len(log), part) for part in self.now))
        found += self._apply_overprediction(self.accuracy.overprediction, self.now.row)
        for overruled in list(self.overall.review_labels(self.now)):
            found += [overruled, *self.by_group.follow(overruled)]
        return [*found, *self.by_group.review_labels(self.now)]

    def retract_labels(self, log: PredictionLog) -> None:
        if len(log := log.labelled()):
            found = log[self.labels.remove(log)]
            self._label_sampler.forget(found, np.full(len(found), self.now.row))

    def _advance_coverage(
        self,
        counted: Mask,
        repeated: Mask,
        times: Floats,
        left_out: Mapping[LeftOutReason, float],
        unplaced: Mapping[str, float],
    ) -> Iterator[Transition]:
        """In pieces that end at fixed rows, so that a short episode shows in a long batch."""
        first, size = self.now.row, len(counted)
        edges = [0, *range(HORIZON_ROWS - first % HORIZON_ROWS, size, HORIZON_ROWS), size]
        even = counted.all() and not (self.coverage.tracker.alert or left_out or unplaced)
        for start, end in pairwise([0, size] if even else edges):
            part = (end - start) / size
            reasons = Counter({reason: rows * part for reason, rows in left_out.items()})
            reasons["repeated"] += int(repeated[start:end].sum())
            reasons["same_subject"] += int((~(counted[start:end] | repeated[start:end])).sum())
            watched = int(counted[start:end].sum())
            yield from self.coverage.advance(
                watched,
                reasons,
                {name: rows * watched / size for name, rows in unplaced.items()},
                EventTime(first + end, float(times[end - 1])),
                self.context.tolerances.unwatched,
            )

    def _add_labels(
        self, log: PredictionLog, numbers: Ints, times: Floats
    ) -> tuple[list[Transition], OverpredictionChanges]:
        if log.label is None:
            return [], []
        kept = np.flatnonzero((log.label != MISSING) & (log.predicted != MISSING))
        log = replace(log, scores=None)
        kept = kept[self._label_sampler.sample(log[kept], numbers[kept])]
        if not len(kept):
            return [], []
        before = self.labels.count
        self.labels.add(log[kept], numbers[kept], times[kept])
        found, changes = list(self.gaps.advance(before)), []
        for transition in self.accuracy.advance(before):
            if transition.alert.alert == "PredictionCollapse":
                changes.append((transition.at.row, self.accuracy.overprediction))
            else:
                found.append(transition)
        return found, changes

    def _observe_overall(
        self, rows: RowFeatures, changes: OverpredictionChanges
    ) -> list[Transition]:
        """The batch is cut at each change, so that no row is judged by labels that came later."""
        self.overall.start_batch()
        found, done = list[Transition](), 0
        for row, overprediction in [*changes, (self.now.row, self.accuracy.overprediction)]:
            if (upto := int(np.searchsorted(rows.number, row, side="right"))) > done:
                found += self.overall.observe(rows[done:upto])
            done = upto
            found += self._apply_overprediction(overprediction, row)
        return found

    def _observe_groups(
        self, log: PredictionLog, rows: RowFeatures, overall: list[Transition]
    ) -> list[Transition]:
        """The batch is cut where an alert on all traffic turns, as the groups react to that."""
        found, done = list[Transition](), 0
        for turn in [*sorted(overall, key=lambda each: each.at.row), None]:
            row = turn.at.row if turn else self.now.row
            part = slice(done, done := int(np.searchsorted(rows.number, row, side="right")))
            groups = {name: Categorical(c.codes[part], c.values) for name, c in log.groups.items()}
            with self.overall.as_of(row):
                found += self.by_group.observe(groups, rows[part])
            found += self.by_group.follow(turn) if turn else []
        return found

    def _set_overprediction(self, live: Overprediction | None) -> bool:
        known = [one for one in (live, self._reference_overprediction) if one]
        return self.overall.set_overpredictions(known)

    def _apply_overprediction(self, live: Overprediction | None, row: int) -> list[Transition]:
        """Pass what live labels show to the collapse test, and run it again if that is news."""
        return list(self.overall.retest_collapse(row)) if self._set_overprediction(live) else []

    def _features(self, log: PredictionLog, numbers: Ints, times: Floats) -> RowFeatures:
        residuals = self.context.residuals
        values = np.zeros((len(log), FIRST_RESIDUAL + residuals.size), np.float32)
        values[:, UNUSABLE] = unusable(log)
        if residuals.size and log.scores is not None and (given := scored(log)).any():
            which = slice(None) if given.all() else given
            scores, predicted = log.scores[which], log.predicted[which]
            values[which, SCORED] = 1
            values[which, CONFIDENCE] = scores[np.arange(len(scores)), predicted]
            values[which, RESIDUALS] = residuals.transform(scores, predicted)
        return RowFeatures(log.predicted, values, numbers, times)

    def state(self) -> dict[str, NDArray[Any]]:
        """All that `restore` needs. To change a key, add a step to `saved_state.upgraded`."""
        columns, history = self.labels.latest_columns(), self.selection.history
        overall, by_group = (
            SavedStreams(
                scopes=list(detector.scopes.items()),
                trackers=[(stream, tracker) for (_, stream), tracker in detector.trackers.items()],
            )
            for detector in (self.overall, self.by_group)
        )
        metadata = SuiteMetadata(
            rows=self.now.row,
            labels=self.labels.count,
            overall=overall,
            by_group=by_group,
            performance=self.accuracy.trackers,
            gaps=list(self.gaps.trackers.values()),
            stereotype=self.accuracy.overprediction,
            attributes=list(columns),
            coverage=self.coverage,
            selection=SavedSelection(
                favourable=self.selection.favourable,
                rows=history.count,
                columns=list(history.columns),
                trackers=list(self.selection.trackers.values()),
            ),
        )
        parts = {
            "overall": self.overall.state(),
            "by_group": self.by_group.state(),
            "accuracy": self.accuracy.state(),
        }
        return {
            "notes": np.array(json.dumps(metadata.model_dump(mode="json")).encode()),
            "time": np.array(self.now.time),
            "witnesses": np.stack([self._prediction_sampler.state(), self._label_sampler.state()]),
            "repeats": self._repeats.state(),
            **{f"{name}.{key}": own[key] for name, own in parts.items() for key in own},
            **{f"labels.{index}": column for index, column in enumerate(columns.values())},
            **{f"rows.{at}": column for at, column in enumerate(history.latest_columns().values())},
        }

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        """Raises `ValueError` for the state of an unknown format or of another reference."""
        metadata, state = upgraded(state)
        for name, detector, saved in (
            ("overall.", self.overall, metadata.overall),
            ("by_group.", self.by_group, metadata.by_group),
        ):
            detector.restore(section(state, name), dict(saved.scopes), saved.trackers)
        self.now, self.coverage = EventTime(metadata.rows, state["time"].item()), metadata.coverage
        self._prediction_sampler.restore(state["witnesses"][0])
        self._label_sampler.restore(state["witnesses"][1])
        self._repeats.restore(state["repeats"])
        columns = {name: state[f"labels.{index}"] for index, name in enumerate(metadata.attributes)}
        self.labels.restore(metadata.labels, columns)
        accuracy = section(state, "accuracy.")
        self.accuracy.restore(accuracy, metadata.performance, metadata.stereotype)
        self.gaps.restore(metadata.gaps)
        if (selection := metadata.selection) and selection.favourable == self.selection.favourable:
            columns = {name: state[f"rows.{at}"] for at, name in enumerate(selection.columns)}
            self.selection.history.restore(selection.rows, columns)
            self.selection.restore(selection.trackers)
        self._set_overprediction(metadata.stereotype)
