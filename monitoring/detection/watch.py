"""Feeds rows and labels to every test of one model version, in the order in which they came."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from evenhand.core.categorical import MISSING
from evenhand.core.groups import GroupRegistry
from evenhand.core.prediction_log import PredictionLog, section
from evenhand.core.schemas.alerts import Alert
from evenhand.core.tolerances import Tolerances
from evenhand.monitoring.detection.baseline import unusable
from evenhand.monitoring.detection.concentration import Stereotype, stereotype_of
from evenhand.monitoring.detection.gaps import Gaps
from evenhand.monitoring.detection.labels import KEPT, Labels
from evenhand.monitoring.detection.latch import Latch
from evenhand.monitoring.detection.looks import Floats, Ints
from evenhand.monitoring.detection.performance import Performance
from evenhand.monitoring.detection.residuals import scored
from evenhand.monitoring.detection.streams import Setup, Stream, WholeStream, raised
from evenhand.monitoring.detection.subjects import SubjectSampler
from evenhand.monitoring.detection.windows import CONFIDENCE, RESIDUALS, SCORED, UNUSABLE, Rows


class Watch:
    """Its logs have been admitted by `groups`."""

    def __init__(
        self, reference: PredictionLog, groups: GroupRegistry, tolerances: Tolerances
    ) -> None:
        self.setup = Setup.of(reference, tolerances)
        self.rows = 0
        self.time = float("nan")
        """Of the latest prediction."""
        self.labels = Labels(groups)
        self.whole = WholeStream(self.setup, self.labels)
        self.streams: dict[tuple[str, str], Stream] = {}
        self.performance = Performance(self.setup.baseline, self.labels, tolerances)
        self.gaps = Gaps(reference.classes, self.labels, groups, tolerances)
        self._witnesses = SubjectSampler(tolerances.subject_seconds)
        self._labelled_witnesses = SubjectSampler(tolerances.subject_seconds)
        self._inborn = stereotype_of(reference, tolerances)
        self._suspect(None)

    def latches(self) -> Iterator[Latch]:
        """Those of every alert that is on, and of some that are not."""
        for stream in (self.whole, *self.streams.values()):
            yield from stream.latches.values()
        for latch in (*self.performance.latches.values(), *self.gaps.latches.values()):
            if latch.name != "PredictionCollapse":
                yield latch

    def observe(self, log: PredictionLog, *, with_labels: bool) -> list[Alert]:
        numbers = self.rows + 1 + np.arange(len(log))
        times = np.full(len(log), np.nan) if log.time is None else log.time
        alerts, turns = self._learn(log, numbers, times) if with_labels else ([], [])
        counted = self._witnesses.among(replace(log, label=None), numbers)
        witnesses = log if counted.all() else log[counted]
        rows = self._reduce(witnesses, numbers[counted], times[counted])

        done = 0
        recoveries = []
        for row, stereotype in [*turns, (self.rows + len(log), self.performance.stereotype)]:
            if (upto := int(np.searchsorted(rows.number, row, side="right"))) > done:
                for changed, latch in self.whole.observe(rows[done:upto]):
                    if latch.alert:
                        alerts.append(latch.alert)
                    elif latch.name in Stream.ALERTS:
                        recoveries.append((changed, latch))
            done = upto
            alerts += self._suspect(stereotype, row)

        done = 0
        for row, ended in [*sorted(recoveries, key=lambda pair: pair[0]), (int(numbers[-1]), None)]:
            upto = int(np.searchsorted(rows.number, row, side="right"))
            alerts += self._observe_groups(witnesses, rows, slice(done, upto))
            done = upto
            for stream in self.streams.values():
                if ended:
                    # Each group would take longer to show it, and would page a second time.
                    stream.start_afresh(ended.name)
                else:
                    stream.expire(row)
        self.rows += len(log)
        self.time = float(np.fmax.reduce(times, initial=self.time))
        return alerts

    def observe_labels(self, log: PredictionLog) -> list[Alert]:
        alerts, _ = self._learn(log, np.full(len(log), self.rows), np.full(len(log), self.time))
        return alerts + self._suspect(self.performance.stereotype, self.rows)

    def retract_labels(self, log: PredictionLog) -> None:
        if len(log := log.labelled()):
            found = log[self.labels.remove(log)]
            self._labelled_witnesses.forget(found, np.full(len(found), self.rows))

    def _learn(
        self, log: PredictionLog, numbers: Ints, times: Floats
    ) -> tuple[list[Alert], list[tuple[int, Stereotype | None]]]:
        """The alerts, and the rows from which labels show a stereotype or no longer do."""
        if log.label is None:
            return [], []
        kept = np.flatnonzero((log.label != MISSING) & (log.predicted != MISSING))
        log = replace(log, scores=None)
        kept = kept[self._labelled_witnesses.among(log[kept], numbers[kept])]
        if not len(kept):
            return [], []
        before = self.labels.count
        self.labels.add(log[kept], numbers[kept], times[kept])
        alerts, turns = raised(self.gaps.follow(before)), []
        for row, latch in self.performance.follow(before):
            if latch.name == "PredictionCollapse":
                turns.append((row, self.performance.stereotype))
            elif latch.alert:
                alerts.append(latch.alert)
        return alerts, turns

    def _suspect(self, stereotype: Stereotype | None, row: int = 0) -> list[Alert]:
        """Tell the traffic's test what the labels show."""
        known = [one for one in (stereotype, self._inborn) if one]
        if known == self.whole.stereotypes:
            return []
        self.whole.stereotypes = known
        return [alert.model_copy(update={"row": row}) for alert in raised(self.whole.look_again())]

    def _reduce(self, log: PredictionLog, numbers: Ints, times: Floats) -> Rows:
        residuals = self.setup.residuals
        values = np.zeros((len(log), 3 + residuals.size), np.float32)
        values[:, UNUSABLE] = unusable(log)
        if residuals.size and log.scores is not None and (given := scored(log)).any():
            which = slice(None) if given.all() else given
            scores, predicted = log.scores[which], log.predicted[which]
            values[which, SCORED] = 1
            values[which, CONFIDENCE] = scores[np.arange(len(scores)), predicted]
            values[which, RESIDUALS] = residuals.of(scores, predicted)
        return Rows(log.predicted, values, numbers, times)

    def _observe_groups(self, log: PredictionLog, rows: Rows, part: slice) -> list[Alert]:
        alerts = []
        for attribute, column in log.groups.items():
            codes = column.codes[part]
            by_group = rows[part.start + np.argsort(codes.astype(np.uint16), kind="stable")]
            counts = np.bincount(codes)
            for code, end in zip(np.flatnonzero(counts), counts[counts > 0].cumsum(), strict=True):
                stream = self._stream(attribute, column.values[code])
                alerts += raised(stream.observe(by_group[end - counts[code] : end]))
        return alerts

    def _stream(self, attribute: str, group: str) -> Stream:
        if (attribute, group) not in self.streams:
            self.streams[attribute, group] = Stream(self.setup, self.labels, attribute, group)
        return self.streams[attribute, group]

    def state(self) -> dict[str, NDArray[Any]]:
        streams = [self.whole, *self.streams.values()]
        for stream in streams:
            stream.windows.thin()
        notes = Notes(
            rows=self.rows,
            labels=self.labels.count,
            streams=[(s.windows.count, s.pace, list(s.latches.values())) for s in streams],
            performance=self.performance.latches,
            gaps=list(self.gaps.latches.values()),
            stereotype=self.performance.stereotype,
            attributes=list(self.labels.columns),
        )
        return {
            "notes": np.array(json.dumps(notes.model_dump(mode="json")).encode()),
            "time": np.array(self.time),
            "witnesses": np.stack([self._witnesses.seen, self._labelled_witnesses.seen]),
            "past": np.stack([stream.past for stream in streams]),
            "sizes": np.array([len(stream.windows.marks) for stream in streams]),
            "marks": np.concatenate([stream.windows.marks for stream in streams]),
            "totals": np.vstack([stream.windows.totals for stream in streams]),
            "stamps": np.vstack([stream.windows.stamps for stream in streams]),
            **{f"labels.{i}": c[-KEPT:] for i, c in enumerate(self.labels.columns.values())},
        }

    def load(self, state: Mapping[str, NDArray[Any]]) -> None:
        """Raises `ValueError` for the state of another format or reference."""
        notes = Notes.model_validate(json.loads(state["notes"].item()))
        if state["past"].shape[1] != len(self.whole.past):
            raise ValueError("the state is that of another reference")
        self.rows, self.time = notes.rows, state["time"].item()
        self._witnesses.seen, self._labelled_witnesses.seen = state["witnesses"].copy()
        columns = section(state, "labels.")
        self.labels.count = notes.labels
        self.labels.columns = {name: columns[str(i)] for i, name in enumerate(notes.attributes)}
        self.performance.latches = notes.performance
        self.performance.stereotype = notes.stereotype
        self.whole.stereotypes = [one for one in (notes.stereotype, self._inborn) if one]
        self.gaps.latches = {(g.attribute or "", g.group or ""): g for g in notes.gaps}
        sizes = state["sizes"]
        marks = np.split(state["marks"], sizes.cumsum())
        totals, stamps = (np.split(state[n], (sizes + 1).cumsum()) for n in ("totals", "stamps"))
        for index, (count, pace, latches) in enumerate(notes.streams):
            attribute, group = latches[0].attribute, latches[0].group
            stream = self._stream(attribute, group) if attribute and group else self.whole
            stream.latches = {latch.name: latch for latch in latches}
            stream.pace, stream.past = pace, state["past"][index]
            windows = stream.windows
            windows.count, windows.marks = count, marks[index]
            windows.totals, windows.stamps = totals[index], stamps[index].copy()


class Notes(BaseModel):
    """The part of the state that is no array."""

    format: Literal[1] = 1
    rows: int
    labels: int
    streams: list[tuple[int, float, list[Latch]]]
    performance: dict[str, Latch]
    gaps: list[Latch]
    stereotype: Stereotype | None
    attributes: list[str]
