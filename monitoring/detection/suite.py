"""Feeds rows and labels to every detector of one model version, in the order in which they came."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from evenhand.core.categorical import MISSING
from evenhand.core.groups import GroupRegistry
from evenhand.core.prediction_log import PredictionLog
from evenhand.core.schemas.alerts import Alert, AlertName
from evenhand.core.tolerances import Tolerances
from evenhand.monitoring.detection.accuracy import AccuracyDetector
from evenhand.monitoring.detection.alert_tracker import AlertTracker, raised
from evenhand.monitoring.detection.arrays import Floats, Ints
from evenhand.monitoring.detection.concentration import Overprediction, find_overprediction
from evenhand.monitoring.detection.group_gaps import GroupGapDetector
from evenhand.monitoring.detection.label_history import LabelHistory
from evenhand.monitoring.detection.prefix_sums import (
    CONFIDENCE,
    FIRST_RESIDUAL,
    RESIDUALS,
    SCORED,
    UNUSABLE,
    PrefixSumsState,
    RowFeatures,
)
from evenhand.monitoring.detection.reference import unusable
from evenhand.monitoring.detection.residuals import scored
from evenhand.monitoring.detection.streams import (
    DetectorContext,
    OverallStreamDetector,
    StreamDetector,
    StreamDetectorState,
)
from evenhand.monitoring.detection.subjects import SubjectSampler

type OverpredictionChanges = list[tuple[int, Overprediction | None]]
"""The rows from which labels show an overprediction, or stop showing one."""
type Recoveries = list[tuple[int, AlertName]]
"""The rows at which an alert that groups can also have ended for all traffic."""


class SuiteMetadata(BaseModel):
    """The JSON part of a `DetectorSuite`'s saved state. Ledgers store these field names."""

    format: Literal[1] = 1
    rows: int
    labels: int
    streams: list[tuple[int, float, list[AlertTracker]]]
    """Each stream's rows, row spacing and trackers; first all traffic, and then each group."""
    performance: dict[str, AlertTracker]
    """The `AccuracyDetector`'s trackers."""
    gaps: list[AlertTracker]
    stereotype: Overprediction | None
    attributes: list[str]
    """The names of the `LabelHistory`'s columns."""


class DetectorSuite:
    """Owns all the detectors of one model version, and passes each the rows that it tests.

    Every log that it is given must have been admitted by `groups`.
    """

    def __init__(
        self, reference: PredictionLog, groups: GroupRegistry, tolerances: Tolerances
    ) -> None:
        self.context = DetectorContext.fit(reference, groups, tolerances)
        self._rows = 0
        self.last_prediction_time = float("nan")
        self.labels = LabelHistory(groups)
        self.overall = OverallStreamDetector(self.context, self.labels)
        self.by_group: dict[tuple[str, str], StreamDetector] = {}
        self._accuracy = AccuracyDetector(self.context.reference, self.labels, tolerances)
        self.gaps = GroupGapDetector(reference.classes, self.labels, groups, tolerances)
        self._prediction_sampler = SubjectSampler(tolerances.subject_seconds)
        self._label_sampler = SubjectSampler(tolerances.subject_seconds)
        self._reference_overprediction = find_overprediction(reference, tolerances)
        self._set_overprediction(None)

    @property
    def streams(self) -> list[StreamDetector]:
        return [self.overall, *self.by_group.values()]

    def alerts(self) -> Iterator[Alert]:
        """The alerts that are on."""
        for stream in self.streams:
            yield from (tracker.alert for tracker in stream.trackers.values() if tracker.alert)
        yield from self._accuracy.alerts()
        yield from (tracker.alert for tracker in self.gaps.trackers.values() if tracker.alert)

    def observe(self, log: PredictionLog, *, with_labels: bool) -> list[Alert]:
        numbers = self._rows + 1 + np.arange(len(log))
        times = np.full(len(log), np.nan) if log.time is None else log.time
        label_alerts, changes = self._add_labels(log, numbers, times) if with_labels else ([], [])
        counted = self._prediction_sampler.sample(replace(log, label=None), numbers)
        sample = log if counted.all() else log[counted]
        rows = self._features(sample, numbers[counted], times[counted])
        self._rows += len(log)
        self.last_prediction_time = float(np.fmax.reduce(times, initial=self.last_prediction_time))
        overall_alerts, recoveries = self._observe_overall(rows, changes)
        return label_alerts + overall_alerts + self._observe_groups(sample, rows, recoveries)

    def observe_labels(self, log: PredictionLog) -> list[Alert]:
        arrival = np.full(len(log), self._rows), np.full(len(log), self.last_prediction_time)
        alerts, _ = self._add_labels(log, *arrival)
        return alerts + self._apply_overprediction(self._accuracy.overprediction, self._rows)

    def retract_labels(self, log: PredictionLog) -> None:
        if len(log := log.labelled()):
            found = log[self.labels.remove(log)]
            self._label_sampler.forget(found, np.full(len(found), self._rows))

    def _add_labels(
        self, log: PredictionLog, numbers: Ints, times: Floats
    ) -> tuple[list[Alert], OverpredictionChanges]:
        if log.label is None:
            return [], []
        kept = np.flatnonzero((log.label != MISSING) & (log.predicted != MISSING))
        log = replace(log, scores=None)
        kept = kept[self._label_sampler.sample(log[kept], numbers[kept])]
        if not len(kept):
            return [], []
        before = self.labels.count
        self.labels.add(log[kept], numbers[kept], times[kept])
        alerts, changes = raised(self.gaps.advance(before)), []
        for transition in self._accuracy.advance(before):
            if transition.name == "PredictionCollapse":
                changes.append((transition.end_row, self._accuracy.overprediction))
            elif transition.alert:
                alerts.append(transition.alert)
        return alerts, changes

    def _observe_overall(
        self, rows: RowFeatures, changes: OverpredictionChanges
    ) -> tuple[list[Alert], Recoveries]:
        """The batch is cut at each change, so that no row is judged by labels that came later."""
        alerts, recoveries, done = [], [], 0
        for row, overprediction in [*changes, (self._rows, self._accuracy.overprediction)]:
            if (upto := int(np.searchsorted(rows.number, row, side="right"))) > done:
                for transition in self.overall.observe(rows[done:upto]):
                    if transition.alert:
                        alerts.append(transition.alert)
                    elif transition.name in StreamDetector.ALERTS:
                        recoveries.append((transition.end_row, transition.name))
            done = upto
            alerts += self._apply_overprediction(overprediction, row)
        return alerts, sorted(recoveries, key=lambda recovery: recovery[0])

    def _observe_groups(
        self, log: PredictionLog, rows: RowFeatures, recoveries: Recoveries
    ) -> list[Alert]:
        """The batch is cut at each overall recovery, which ends that alert for the groups too.

        On its own, each group would take longer to show the recovery, and would page a second time.
        """
        alerts, done = [], 0
        for row, ended in [*recoveries, (self._rows, None)]:
            upto = int(np.searchsorted(rows.number, row, side="right"))
            alerts += self._route_to_groups(log, rows, slice(done, upto))
            done = upto
            for stream in self.by_group.values():
                if ended:
                    stream.clear(ended)
                else:
                    stream.clear_if_idle(row)
        return alerts

    def _route_to_groups(self, log: PredictionLog, rows: RowFeatures, part: slice) -> list[Alert]:
        alerts = []
        for attribute, column in log.groups.items():
            codes = column.codes[part]
            by_group = rows[part.start + np.argsort(codes.astype(np.uint16), kind="stable")]
            counts = np.bincount(codes)
            for code, end in zip(np.flatnonzero(counts), counts[counts > 0].cumsum(), strict=True):
                stream = self._ensure_stream(attribute, column.values[code])
                alerts += raised(stream.observe(by_group[end - counts[code] : end]))
        return alerts

    def _ensure_stream(self, attribute: str, group: str) -> StreamDetector:
        if (attribute, group) not in self.by_group:
            detector = StreamDetector(self.context, self.labels, attribute, group)
            self.by_group[attribute, group] = detector
        return self.by_group[attribute, group]

    def _set_overprediction(self, live: Overprediction | None) -> bool:
        known = [one for one in (live, self._reference_overprediction) if one]
        return self.overall.set_overpredictions(known)

    def _apply_overprediction(self, live: Overprediction | None, row: int) -> list[Alert]:
        """Pass what live labels show to the collapse test, and run it again if that is news."""
        if not self._set_overprediction(live):
            return []
        alerts = raised(self.overall.retest_collapse())
        return [alert.model_copy(update={"row": row}) for alert in alerts]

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
        """All that `restore` needs. Ledgers store these keys, so they must not change."""
        streams = [stream.state() for stream in self.streams]
        columns = self.labels.latest_columns()
        metadata = SuiteMetadata(
            rows=self._rows,
            labels=self.labels.count,
            streams=[(each.sums.rows, each.row_spacing, each.trackers) for each in streams],
            performance=self._accuracy.trackers,
            gaps=list(self.gaps.trackers.values()),
            stereotype=self._accuracy.overprediction,
            attributes=list(columns),
        )
        return {
            "notes": np.array(json.dumps(metadata.model_dump(mode="json")).encode()),
            "time": np.array(self.last_prediction_time),
            "witnesses": np.stack([self._prediction_sampler.state(), self._label_sampler.state()]),
            "past": np.stack([each.past for each in streams]),
            "sizes": np.array([len(each.sums.checkpoints) for each in streams]),
            "marks": np.concatenate([each.sums.checkpoints for each in streams]),
            "totals": np.vstack([each.sums.totals for each in streams]),
            "stamps": np.vstack([each.sums.event_times for each in streams]),
            **{f"labels.{index}": column for index, column in enumerate(columns.values())},
        }

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        """Raises `ValueError` for the state of another format or reference."""
        metadata = SuiteMetadata.model_validate(json.loads(state["notes"].item()))
        sizes = state["sizes"]
        checkpoints = np.split(state["marks"], sizes.cumsum())
        totals, times = (np.split(state[key], (sizes + 1).cumsum()) for key in ("totals", "stamps"))
        for index, (rows, spacing, trackers) in enumerate(metadata.streams):
            attribute, group = trackers[0].attribute, trackers[0].group
            stream = self._ensure_stream(attribute, group) if attribute and group else self.overall
            sums = PrefixSumsState(rows, checkpoints[index], totals[index], times[index])
            stream.restore(StreamDetectorState(sums, trackers, state["past"][index], spacing))
        self._rows, self.last_prediction_time = metadata.rows, state["time"].item()
        self._prediction_sampler.restore(state["witnesses"][0])
        self._label_sampler.restore(state["witnesses"][1])
        columns = {name: state[f"labels.{index}"] for index, name in enumerate(metadata.attributes)}
        self.labels.restore(metadata.labels, columns)
        self._accuracy.restore(metadata.performance, metadata.stereotype)
        self.gaps.restore(metadata.gaps)
        self._set_overprediction(metadata.stereotype)
