"""The detector that needs no labels, for every group at once."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import count, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenhand.core.categorical import Categorical
from evenhand.core.group_registry import Admission
from evenhand.core.groups import MEASURED, OTHER
from evenhand.core.names import name_key
from evenhand.core.prediction_log import UNKNOWN
from evenhand.core.schemas.alerts import AlertName, Loss
from evenhand.monitoring.detection.accuracy import AccuracyDetector
from evenhand.monitoring.detection.alert_tracker import (
    AlertTracker,
    EventTime,
    Explanation,
    ScanResult,
    Transition,
)
from evenhand.monitoring.detection.arrays import Floats, Ints, Mask, grown
from evenhand.monitoring.detection.cadence import (
    DAY,
    HOUR,
    MAX_DELAY_SECONDS,
    MISSING_ROWS,
    GroupCadence,
)
from evenhand.monitoring.detection.context import DetectorContext
from evenhand.monitoring.detection.label_history import LabelHistory, Scope
from evenhand.monitoring.detection.output_change import PAST
from evenhand.monitoring.detection.overall_stream import OverallStreamDetector
from evenhand.monitoring.detection.prefix_sums import RowFeatures
from evenhand.monitoring.detection.proportions import exceeds, shares_of
from evenhand.monitoring.detection.schedule import ScanWindows
from evenhand.monitoring.detection.streams import FAULTS, StreamDetector
from evenhand.monitoring.detection.wording import share_text

PAST_ROWS = 4_096
MIN_HEALTHY_ROWS = 64
"""A shorter past may be mostly the start of the collapse that ended it."""
MAX_SHARE = 0.75
"""A group with more of the traffic has too few others to be compared with."""
OTHERS_SHARE = 0.5
"""The others have not moved while they lose under this share of what the group loses."""
OTHERS_ERRORS = 3.0
"""For a selection rate, that must hold by this many standard errors on each side."""
FROZEN = "every row has only repeated one input, as a frozen camera or an uptime check does."
MAX_RECENT_ROWS = 256
"""So many of a group's latest rows say whether it has had a part in a recovery."""
LEFT_ROWS = 256
"""A group has lost its traffic when this many of its rows should have come by now."""
ENDED_WITH: dict[AlertName, AlertName] = {
    "PredictionCollapse": "PredictionCollapse",
    "InputsUnusable": "InputsUnusable",
    "ModelDegraded": "GroupDrift",
}
"""When one of these ends for all traffic, that one ends for the groups that still send.

On its own, each group would take longer to show the recovery, and would alert a second time.
"""


class GroupStreamDetector(StreamDetector):
    """The `StreamDetector` for groups: `GroupDrift` too, and `MonitoringIncomplete` on silence."""

    def __init__(
        self,
        context: DetectorContext,
        labels: LabelHistory,
        accuracy: AccuracyDetector,
        overall: OverallStreamDetector,
    ) -> None:
        super().__init__(
            context,
            labels,
            accuracy,
            schedule=context.coarse,
            past_rows=PAST_ROWS,
            against_reference=False,
        )
        self._overall = overall
        self._selected = context.outcomes.selected
        """The class whose share is compared with each group's past. Of two it is the rarer, which
        changes by the larger factor."""
        if len(self._classes) == 2:
            self._selected = self._classes[int(context.reference.predicted_shares.argmin())]
        self.cadence = GroupCadence()
        self._streams: dict[Scope, int] = {}
        self.is_source: Mask = np.zeros(0, np.bool_)
        """By stream, whether the caller named the group. Other groups follow from the inputs, so
        their being empty or unusable is no fault."""
        self._floors: dict[AlertName, Ints] = {}
        """By alert and stream, the position at which all traffic last recovered."""

    def observe(self, groups: Mapping[str, Categorical], rows: RowFeatures) -> Iterator[Transition]:
        """Add the rows to their groups' streams, and run the tests that fall due."""
        if not (groups and len(rows)):
            return
        self._prune()
        of_row = np.concatenate([self._streams_of(*each) for each in groups.items()])
        narrow = of_row.astype(np.min_scalar_type(len(self.sums.counts)))
        order, counts = np.argsort(narrow, kind="stable") % len(rows), np.bincount(of_row)
        streams = np.flatnonzero(counts)
        before = self.sums.now(streams)
        self._add(rows, order, streams, counts[streams])
        self.cadence.add(streams, counts[streams], rows.number[order], rows.time[order])
        windows = self._schedule.between(before, self.sums.now(streams))
        recent = self._since_recovery("PredictionCollapse", windows)
        collapses = list(self._scan("PredictionCollapse", recent, self._test_collapse))
        yield from collapses
        of_sources = windows[self.is_source[windows.stream]]
        yield from self._scan_unusable(self._since_recovery("InputsUnusable", of_sources))
        for (part,) in self._cut_at(collapses, windows):
            drifts = self._since_recovery("GroupDrift", part)
            for change in self._scan("GroupDrift", drifts, self._test_drift):
                yield self._update_past(change)
            if self._selected:
                yield from self._scan_selection_rates(part[self.is_source[part.stream]])

    def count_repeats(self, groups: Mapping[str, Categorical], numbers: Ints) -> None:
        """Note rows that were left out as repeats, after the rest of their batch was observed."""
        for attribute, column in groups.items():
            self.cadence.add_repeats(self._streams_of(attribute, column), numbers)

    def start_afresh(self, now: EventTime, *, after: float) -> Iterator[Transition]:
        floors = self.sums.now(np.arange(len(self.sums.counts)))
        self._floors = {name: floors.copy() for name in ENDED_WITH.values()}
        return super().start_afresh(now, after=after)

    def follow(self, overall: Transition) -> Iterator[Transition]:
        """React to the start or end of an alert on all traffic."""
        if overall.overruled:
            # The changed outputs are the new normal, from which no group has drifted.
            streams = np.array(list(self.scopes), np.int64)
            healthy = streams[~self._are_faulty(streams)].tolist()
            self._past.start_at(np.array(list(map(self._last_checkpoint, healthy)), np.int64))
            return
        if overall.window and not overall.on and overall.alert.alert in ENDED_WITH:
            yield from self._recover(overall)
        if overall.alert.alert in FAULTS:
            self._keep_out_of_pasts(overall)

    def _recover(self, overall: Transition) -> Iterator[Transition]:
        name, streams = ENDED_WITH[overall.alert.alert], np.arange(len(self.sums.counts))
        self._floors[name] = self.sums.now(streams)
        for (own, stream), tracker in self.trackers.items():
            if own != name or not tracker.alert:
                continue
            if self._has_paused(stream, overall.at) or self._goes_on(name, stream, overall):
                self._floors[name][stream] = 0
            else:
                yield from self._clear(tracker, stream, overall.at)

    def release(self, admission: Admission, now: EventTime) -> Iterator[Transition]:
        """Forget the groups that have lost their places."""
        streams = set(map(self._streams.pop, admission.released_among(self._streams)))
        for name, stream in [key for key in self.trackers if key[1] in streams]:
            yield from self.trackers.pop((name, stream)).clear(now)
        for stream in streams:
            del self.scopes[stream]

    def check_silence(self, now: EventTime) -> Iterator[Transition]:
        """Raise `MonitoringIncomplete` for silent or frozen groups. End departed ones' alerts."""
        if not self.scopes:
            return
        silence, missing = self.cadence.silence(now), self.cadence.missing_rows(now)
        frozen = self.cadence.frozen(now)
        overdue = (self.cadence.overdue(now) | frozen) & self.is_source
        for (name, stream), tracker in self.trackers.items():
            if tracker.alert and name == "MonitoringIncomplete":
                if not overdue[stream]:
                    yield from tracker.clear(now)
            elif tracker.alert and self._has_left(stream, silence[stream], missing[stream]):
                yield from self._clear(tracker, stream, now)
        for stream in np.flatnonzero(overdue).tolist():
            if stream in self.scopes:
                tracker = self._tracker("MonitoringIncomplete", stream)
                sentence = FROZEN if frozen[stream] else _silent_for(silence[stream])
                explanation = Explanation(sentence, "inputs" if frozen[stream] else "unknown")
                if tracker.alert:
                    tracker.reword(explanation)
                else:
                    yield tracker.turn_on(explanation, self.cadence.last(stream), now)

    def watermarks(self, groups: Mapping[str, Categorical], latest: float) -> Floats | float:
        """For each row, the earliest time at which one of its sources was last heard."""
        found: Floats | float = latest
        heard = {
            (name_key(str(attribute)), name_key(str(group))): self.cadence.last(stream).time
            for stream, (attribute, group) in self.scopes.items()
        }
        for attribute, column in groups.items():
            if attribute not in MEASURED:
                keys = ((name_key(attribute), name_key(group)) for group in column.values)
                times = [heard.get(key, -np.inf) for key in keys]
                found = np.fmin(found, np.array([*times, latest])[column.codes])
        return found

    def losses(self) -> dict[Scope, Loss]:
        """Each group's estimated loss since its own past, where it has enough healthy rows."""
        streams = np.array(list(self.scopes), np.int64)
        start, end = self.comparison_spans(streams)
        collapsed = np.isin(streams, list(self._collapsed))
        first, last = self._past.before(start)
        known = self.change.comparable(start, end) & ~(
            collapsed & (last - first < MIN_HEALTHY_ROWS)
        )
        if (onset := self._overall.fault_onset()) is not None:
            known &= self._are_faulty(streams) | (self.sums.event_times(last)[:, 0] <= onset)
        losses = {}
        for chosen, fault in ((known & ~collapsed, None), (known & collapsed, True)):
            if chosen.any():
                found = self.change.estimate(start[chosen], end[chosen], PAST, fault=fault)
                for at, stream in enumerate(streams[chosen].tolist()):
                    losses[self.scopes[stream]] = found.at(at)
        return losses

    def comparison_spans(self, streams: Ints) -> tuple[Ints, Ints]:
        """Each stream's `latest` rows; of a young one the later half, so that it has a past."""
        start, end = self.latest(streams)
        half = end - self.sums.counts[streams] // 2
        start = np.where(self._are_faulty(streams), start, np.maximum(start, half))
        return self._schedule.nearest(start, end)

    def state(self) -> dict[str, NDArray[Any]]:
        floors = {f"floor.{name}": floor.copy() for name, floor in self._floors.items()}
        return super().state() | floors | {"cadence": self.cadence.state()}

    def restore(
        self,
        state: Mapping[str, NDArray[Any]],
        scopes: dict[int, Scope],
        trackers: list[tuple[int, AlertTracker]],
    ) -> None:
        super().restore(state, scopes, trackers)
        self.cadence.restore(state["cadence"])
        self.is_source = grown(self.is_source, len(self.sums.counts))
        for stream in np.flatnonzero(~self.is_source).tolist():
            self.trackers.pop(("InputsUnusable", stream), None)  # format 1 tested every group
        for (name, stream), tracker in list(self.trackers.items()):
            of_class = tracker.alert and tracker.alert.class_
            if name == "ClassMixDrift" and of_class != self._selected:
                tracker.clear(self.cadence.last(stream), tracker.earliest_start)
        keys = {name: f"floor.{name}" for name in ENDED_WITH.values()}
        self._floors = {name: state[key].copy() for name, key in keys.items() if key in state}

    def _open(self, scopes: dict[int, Scope]) -> None:
        super()._open(scopes)
        streams = np.array(list(scopes), np.int64)
        self._streams |= {scope: stream for stream, scope in scopes.items()}
        self.cadence.reset(streams)
        self.is_source = grown(self.is_source, len(self.sums.counts))
        self.is_source[streams] = [
            attribute not in MEASURED and group not in (UNKNOWN, OTHER)
            for attribute, group in scopes.values()
        ]
        for floor in self._floors.values():
            floor[streams[streams < len(floor)]] = 0

    def _streams_of(self, attribute: str, column: Categorical) -> Ints:
        present = np.flatnonzero(np.bincount(column.codes))
        scopes = [(attribute, column.values[code]) for code in present.tolist()]
        if new := [scope for scope in scopes if scope not in self._streams]:
            free = islice((stream for stream in count() if stream not in self.scopes), len(new))
            self._open(dict(zip(free, new, strict=True)))
        streams = np.zeros(len(column.values), np.int64)
        streams[present] = [self._streams[scope] for scope in scopes]
        return streams[column.codes]

    def _are_faulty(self, streams: Ints) -> Mask:
        on = [stream for (name, stream), t in self.trackers.items() if t.alert and name in FAULTS]
        return np.isin(streams, on)

    def _since_recovery(self, name: AlertName, windows: ScanWindows) -> ScanWindows:
        if name not in self._floors:
            return windows
        floors = grown(self._floors[name], len(self.sums.counts))
        return windows[windows.start >= floors[windows.stream]]

    def _has_paused(self, stream: int, now: EventTime) -> bool:
        """Whether a source has stopped sending, so that it has had no part in a recovery."""
        streams = np.array([stream])
        start = self._last_checkpoint(stream) - self._schedule.step
        first, last = self.sums.event_times(np.array([start]))[0, 0], self.cadence.last(stream).row
        share = (self.sums.now(streams)[0] - start) / max(last - first, 1)
        return bool(self.is_source[stream] and (now.row - last) * share >= MISSING_ROWS)

    def _goes_on(self, name: AlertName, stream: int, recovery: Transition) -> bool:
        """Whether a group's fault is older than all traffic's, or shows during its recovery."""
        alert = self.trackers[name, stream].alert
        assert alert
        assert recovery.window
        if alert.row < (recovery.alert.onset_row or 0):
            return True
        first_row = self._overall.sums.event_times(recovery.window.start)[0, 0]
        starts = self.sums.starts(self._last_checkpoint(stream))
        later = self.sums.event_times(starts)[:, 0] >= first_row
        if not later.any():
            return False
        windows = self._schedule.ending_at_last(starts[later])
        windows = replace(windows[windows.end - windows.start <= MAX_RECENT_ROWS][:1], firing=True)
        tests = {"PredictionCollapse": self._test_collapse, "GroupDrift": self._test_drift}
        return bool(len(windows) and tests.get(name, self._test_unusable)(windows).strength[0] >= 1)

    def _has_left(self, stream: int, silence: float, missing_rows: float) -> bool:
        """Whether a group has lost its traffic, so that it cannot show a recovery.

        A source may send one batch a night, so its silence must outlast that.
        """
        waiting = self.is_source[stream] and silence <= MAX_DELAY_SECONDS
        return bool(missing_rows > LEFT_ROWS and not waiting)

    def _keep_out_of_pasts(self, overall: Transition) -> None:
        """End the pasts that were still growing where a fault of all traffic began.

        One that is too short to keep goes on until the recovery, so that its group is watched
        meanwhile, and then starts again.
        """
        onset = overall.alert.onset_row or 0
        for stream in self.scopes:
            now = self._last_checkpoint(stream)
            first, last = self._past.before(np.array([now]))
            if self.sums.event_times(last)[0, 0] <= onset:
                continue
            starts = self.sums.starts(now)
            edge = int(starts[self.sums.event_times(starts)[:, 0] <= onset].max(initial=first[0]))
            if not overall.on:
                self._past.stop_at(edge)
                self._resume_past(now)
            elif self._past.is_settled_by(edge):
                self._past.stop_at(edge)

    def _test_drift(self, windows: ScanWindows) -> ScanResult:
        found = self.change.compare(windows)
        harm = found.harm * ~self._overruled("GroupDrift", windows)
        if not windows.firing and (harmed := harm[PAST] >= 1).any():
            harm[PAST, harmed] *= self._is_alone(windows[harmed], found.loss[PAST, harmed])
        return self.change.result(windows, found, harm, harmful=True)

    def _scan_selection_rates(self, windows: ScanWindows) -> Iterator[Transition]:
        for change in self._scan("ClassMixDrift", windows, self._test_selection_rate):
            assert change.window
            if change.on:
                self._past.stop_at(change.window.start.item())
            else:
                self._resume_past(change.window.end.item())
            yield change

    def _test_selection_rate(self, windows: ScanWindows) -> ScanResult:
        """Whether a group's rate has left its own past, while the others' has not."""
        name = self._selected
        assert name
        code, over = self._classes.index(name), self.sums.classes_over
        (rate, rows), (usual, past_rows) = (
            (shares[:, code], rows[:, 0])
            for shares, rows in map(
                shares_of, (over(windows.start, windows.end), self._past.sums(over, windows.start))
            )
        )
        test = partial(
            exceeds,
            windows.bonferroni(2),
            ratio=1 / self._context.tolerances.impact_ratio,
            lenient=True,
        )
        strength = np.maximum(
            test((usual, past_rows), (rate, rows)), test((rate, rows), (usual, past_rows))
        )
        if not windows.firing and (moved := strength >= 1).any():
            first, last, share = self._spans(windows[moved])
            now, then = (of[:, code] for of in self._overall.shares_between(first, last))
            own = (rate - usual)[moved]
            # The others' change in the same direction, as a part of all traffic, at its largest.
            others = np.sign(own) * (now - then - share * own)
            others += OTHERS_ERRORS * np.sqrt(then * (1 - share) / np.maximum(last - first, 1))
            at_least = np.abs(own) - OTHERS_ERRORS * np.sqrt((rate / rows.clip(1))[moved])
            allowed = OTHERS_SHARE * at_least * (then - share * usual[moved])
            strength[moved] *= (others * usual[moved] <= allowed) & (share <= MAX_SHARE)
        return ScanResult(
            strength,
            lambda at: Explanation(
                f"the selection rate for {name} is {share_text(rate[at])} (of its last"
                f" {rows[at]:,.0f} predictions), against {share_text(usual[at])} before."
                " The other groups' moved far less.",
                "unknown",
                name,
            ),
            lambda _: (np.abs(rate - usual), 0.5 / np.sqrt(rows + 1e-9)),
        )

    def _spans(self, windows: ScanWindows) -> tuple[Floats, Floats, Floats]:
        """The version's rows at which each window begins and ends, and its share of those rows."""
        first, last = (self.sums.event_times(at)[:, 0] for at in (windows.start, windows.end))
        return first, last, (windows.end - windows.start) / np.maximum(last - first, 1)

    def _is_alone(self, windows: ScanWindows, loss: Floats) -> Mask:
        """In which windows the rest of the traffic has lost far less than the group."""
        first, last, share = self._spans(windows)
        allowed = np.maximum(loss, self._context.tolerances.accuracy_drop)
        allowed *= share + (1 - share) * OTHERS_SHARE
        return np.asarray(
            (share <= MAX_SHARE) & (self._overall.loss_between(first, last) < allowed)
        )


def _silent_for(seconds: float) -> str:
    span = f"{seconds / HOUR:.0f} hours" if seconds < 3 * DAY else f"{seconds / DAY:.0f} days"
    return f"no prediction has come for {span}, while other groups went on."
