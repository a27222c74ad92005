"""What the detectors that need no labels do alike for all traffic and for each group."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenhand.core.prediction_log import section
from evenhand.core.schemas.alerts import Alert, AlertName
from evenhand.monitoring.detection.accuracy import AccuracyDetector
from evenhand.monitoring.detection.alert_tracker import (
    AlertTracker,
    EventTime,
    Explanation,
    ScanResult,
    Transition,
    WindowTest,
)
from evenhand.monitoring.detection.arrays import Floats, Ints, Mask, grown
from evenhand.monitoring.detection.collapse import CollapseTest
from evenhand.monitoring.detection.concentration import Overprediction
from evenhand.monitoring.detection.context import DetectorContext
from evenhand.monitoring.detection.crowd_accuracy import ESTIMATE_ROWS
from evenhand.monitoring.detection.label_history import LabelHistory, Scope
from evenhand.monitoring.detection.output_change import PAST, OutputChangeTest
from evenhand.monitoring.detection.prefix_sums import (
    FIRST_RESIDUAL,
    UNUSABLE,
    PrefixSums,
    RowFeatures,
)
from evenhand.monitoring.detection.proportions import exceeds, kl_divergence
from evenhand.monitoring.detection.schedule import STREAM_SPAN, ScanSchedule, ScanWindows
from evenhand.monitoring.detection.settled_crowd import SettledCrowd
from evenhand.monitoring.detection.settled_past import SettledPast

LABEL_VETO_LLR = 6.0
"""The log-likelihood ratio at which labels that show a real change of class mix stop a page.

Ending a page that is already on takes three times as much.
"""
MIN_APPROVED_ROWS = 1_024
LOSS_WARNINGS: tuple[AlertName, ...] = ("ModelDegraded", "GroupDrift")
FAULTS: tuple[AlertName, ...] = ("PredictionCollapse", *LOSS_WARNINGS)
"""The alerts whose rows are kept out of the settled past."""
LOSS_ALERTS: tuple[AlertName, ...] = (*LOSS_WARNINGS, "OutputDrift")


class StreamDetector:
    """Keeps the sums, pasts and alerts of some streams, and tests them all in one pass.

    A stream is all traffic, or one group's rows. This class raises `PredictionCollapse` and
    `InputsUnusable`, and its subclasses say when a change of the outputs is an alert.
    """

    def __init__(
        self,
        context: DetectorContext,
        labels: LabelHistory,
        accuracy: AccuracyDetector,
        *,
        schedule: ScanSchedule,
        past_rows: int,
        against_reference: bool,
    ) -> None:
        self._context, self._labels, self._accuracy = context, labels, accuracy
        self._schedule, self._classes = schedule, context.reference.classes
        values = FIRST_RESIDUAL + context.residuals.size
        self.sums = PrefixSums(len(self._classes), values, schedule)
        self._past = SettledPast(past_rows)
        self._crowd = SettledCrowd(context, self.sums)
        self.change = OutputChangeTest(
            context, self.sums, self._past, self._crowd, reference=against_reference
        )
        self.scopes: dict[int, Scope] = {}
        """By stream."""
        self.trackers: dict[tuple[AlertName, int], AlertTracker] = {}
        """By alert and stream. One is made when its test first finds something."""
        self._collapse = CollapseTest(context, self._crowd)
        self._overpredictions: list[Overprediction] = []
        self._collapse_sums = np.zeros((0, len(self._classes) + values))
        """During a collapse, the sums of the healthy traffic before it; otherwise those of all
        past collapses. Either is the stream's total less the other, at each transition."""
        self._collapsed: set[int] = set()
        """The streams in a collapse, as of the windows that the other tests have reached."""
        self._usual_shares = np.zeros((0, len(self._classes)))
        self._usual_unusable = np.zeros((0, 2))

    def latest(self, streams: Ints) -> tuple[Ints, Ints]:
        """The spans that show each stream's present: its latest rows, since any change."""
        start = self.sums.now(streams) - np.minimum(self.sums.counts[streams], ESTIMATE_ROWS)
        places = {stream: place for place, stream in enumerate(streams.tolist())}
        for (name, stream), tracker in self.trackers.items():
            if name in (*FAULTS, "OutputDrift") and stream in places:
                start[places[stream]] = max(start[places[stream]], tracker.earliest_start)
        return self._schedule.nearest(start, self.sums.now(streams))

    def present(self, tracker: AlertTracker, stream: int) -> Explanation | None:
        """A loss alert's explanation from the `latest` rows, so that it agrees with the figures."""
        assert tracker.alert
        start, end = self.latest(np.array([stream]))
        if tracker.measure == PAST and not self.change.comparable(start, end)[0]:
            return None
        harmful, is_new = tracker.name != "OutputDrift", tracker.alert.cause == "inputs"
        return self.change.explain(start, end, tracker.measure, harmful=harmful, is_new=is_new)

    def review_labels(self, now: EventTime) -> Iterator[Transition]:
        """End the warnings that late labels overrule, as the next test may be long in coming."""
        for (name, stream), tracker in self.trackers.items():
            if tracker.alert and name in LOSS_WARNINGS:
                position = self._last_checkpoint(stream)
                if self._approve(tracker.alert, position, now.row):
                    yield tracker.clear(now, position)[0]._replace(overruled=True)

    def start_afresh(self, now: EventTime, *, after: float) -> Iterator[Transition]:
        """End the alerts that began after this time, and let their tests forget the rows so far."""
        for (_, stream), tracker in self.trackers.items():
            if not tracker.alert or tracker.began_after(after):
                yield from self._clear(tracker, stream, now)

    def state(self) -> dict[str, NDArray[Any]]:
        sums = self.sums.state(keep=self._past.spans)
        return {
            **{f"sums.{name}": array for name, array in sums.items()},
            "past_spans": self._past.spans.copy(),
            "approved": self.change.approved.copy(),
            "crowd_positions": self._crowd.positions.copy(),
            "crowd_counts": self._crowd.counts.copy(),
            "collapse_sums": self._collapse_sums.copy(),
        }

    def restore(
        self,
        state: Mapping[str, NDArray[Any]],
        scopes: dict[int, Scope],
        trackers: list[tuple[int, AlertTracker]],
    ) -> None:
        self._open(scopes)
        self.sums.restore(section(state, "sums."))
        self._past.spans, self.change.approved = (
            state["past_spans"].copy(),
            state["approved"].copy(),
        )
        if "crowd_counts" in state:
            self._crowd.positions, self._crowd.counts = (
                state["crowd_positions"],
                state["crowd_counts"],
            )
        self._collapse_sums = state["collapse_sums"].copy()
        self.trackers = {(tracker.name, stream): tracker for stream, tracker in trackers}
        self._collapsed = {s for s in scopes if self._is_on("PredictionCollapse", s)}

    def _open(self, scopes: dict[int, Scope]) -> None:
        """Start these streams afresh."""
        if not scopes:
            return
        self.scopes |= scopes
        streams, reference = np.array(list(scopes)), self._context.reference
        self.sums.reset(streams)
        self._crowd.reset(streams)
        self._past.start_at(streams * STREAM_SPAN)
        self.change.set_approved(streams, False)
        self._collapse_sums, self._usual_shares, self._usual_unusable = (
            grown(array, len(self.sums.counts))
            for array in (self._collapse_sums, self._usual_shares, self._usual_unusable)
        )
        self._collapse_sums[streams] = 0
        self._collapsed -= scopes.keys()
        for stream, scope in scopes.items():
            self._usual_shares[stream], self._usual_unusable[stream] = reference.usual(*scope)

    def _prune(self) -> None:
        self.sums.prune(keep=self._past.spans)
        self._crowd.prune()

    def _add(self, rows: RowFeatures, order: Ints, streams: Ints, sizes: Ints) -> None:
        before = self.sums.now(streams)
        self.sums.add(rows, order, streams, sizes)
        self._crowd.advance(before, before + sizes)

    def _tracker(self, name: AlertName, stream: int) -> AlertTracker:
        if (name, stream) not in self.trackers:
            self.trackers[name, stream] = AlertTracker(name, *self.scopes[stream])
        return self.trackers[name, stream]

    def _is_on(self, name: AlertName, stream: int = 0) -> bool:
        return (name, stream) in self.trackers and bool(self.trackers[name, stream].alert)

    def _last_checkpoint(self, stream: int) -> int:
        count = int(self.sums.counts[stream])
        return stream * STREAM_SPAN + count - count % self._schedule.step

    def _scan(
        self,
        name: AlertName,
        windows: ScanWindows,
        test: WindowTest,
        schedule: ScanSchedule | None = None,
    ) -> Iterator[Transition]:
        """Test the windows of all streams at once, then follow those that need it one by one."""
        if not len(windows):
            return
        streams = windows.stream
        chosen = {int(streams[0])}
        if streams[0] != streams[-1]:
            chosen = {s for (n, s), tracker in self.trackers.items() if n == name and tracker.alert}
            if len(quiet := windows[~np.isin(streams, list(chosen))] if chosen else windows):
                chosen |= set(quiet.stream[test(quiet).strength >= 1].tolist())
        for stream in sorted(chosen):
            own = windows[slice(*np.searchsorted(streams, [stream, stream + 1]))]
            tracker = self._tracker(name, stream)
            for change in tracker.advance(own, test, schedule or self._context.coarse, self.sums):
                assert change.window
                if name == "PredictionCollapse":
                    edge = change.window.start if change.on else change.window.end
                    self._swap_collapse_sums(stream, self.sums.upto(edge)[0])
                yield change

    def _clear(self, tracker: AlertTracker, stream: int, now: EventTime) -> list[Transition]:
        """End an alert without its own test, and let that test forget the rows so far."""
        streams = np.array([stream])
        if tracker.alert and tracker.name == "PredictionCollapse":
            self._swap_collapse_sums(stream, self.sums.totals(streams)[0])
            self._collapsed.discard(stream)
        ended = tracker.clear(now, int(self.sums.now(streams)[0]))
        if ended and tracker.name in FAULTS:
            self._resume_past(self._last_checkpoint(stream))
        return ended

    def _swap_collapse_sums(self, stream: int, total: Floats) -> None:
        self._collapse_sums[stream] = total - self._collapse_sums[stream]

    def _update_past(self, change: Transition) -> Transition:
        """Keep the fault that a warning has found out of the settled past."""
        assert change.window
        end = change.window.end.item()
        if change.on:
            self._past.stop_at(change.window.start.item())
            return change
        overruled = self.change.compare(change.window).harm.max() >= 1
        if overruled and self._approve(change.alert, end, change.at.row):
            return change._replace(overruled=True)
        self._resume_past(end)
        return change

    def _resume_past(self, recovery: int) -> None:
        """Let a past that is too short start again, once the stream's last fault has ended."""
        stream = recovery // STREAM_SPAN
        if not (stream in self._collapsed or any(self._is_on(n, stream) for n in LOSS_WARNINGS)):
            self._past.resume_at(recovery)

    def _follow_collapse(self, change: Transition) -> None:
        """Keep a collapse out of the settled past."""
        assert change.window
        stream = change.window.stream.item()
        if change.on:
            self._collapsed.add(stream)
            self._past.stop_at(change.window.start.item())
        else:
            self._collapsed.discard(stream)
            self._resume_past(change.window.end.item())

    def _cut_at(
        self, collapses: list[Transition], *batches: ScanWindows
    ) -> Iterator[list[ScanWindows]]:
        """The windows in parts, between which a collapse begins or ends and so alters the past.

        The caller tests each part before it takes the next, so batching changes no result.
        """
        left = list(batches)
        for change in collapses:
            assert change.window
            due = [(w.stream == change.window.stream) & (w.end <= change.window.end) for w in left]
            yield [windows[own] for windows, own in zip(left, due, strict=True)]
            left = [windows[~own] for windows, own in zip(left, due, strict=True)]
            self._follow_collapse(change)
        yield left

    def _approve(self, alert: Alert, position: int, row: int) -> bool:
        """If labels show no loss since the alert, make the rows they cover the settled past."""
        if not (labelled := self._accuracy.no_loss_since(alert, row)):
            return False
        starts = self.sums.starts(position)
        rows, times = self.sums.event_times(starts).T
        first = np.count_nonzero((rows < alert.row) | (times < labelled[0]))
        start = int(starts[min(int(first), len(starts) - 1)])
        last = int(starts[np.count_nonzero(~(times > labelled[1])) - 1])
        self._past.move_to(start, max(last, start + MIN_APPROVED_ROWS))
        self.change.set_approved(np.array([position // STREAM_SPAN]), True)
        return True

    def _overruled(self, name: AlertName, windows: ScanWindows) -> Mask:
        """In which of one stream's windows the labels known by then end the alert that is on."""
        overruled = np.zeros(len(windows), np.bool_)
        if windows.firing:
            tracker = self.trackers[name, int(windows.stream[0])]
            assert tracker.alert
            holds = np.flatnonzero(windows.length == tracker.hold_rows)
            rows = self.sums.event_times(windows.end[holds])[:, 0]
            overruled[holds] = self._accuracy.shows_no_loss(tracker.alert, rows.astype(np.int64))
        return overruled

    def _scan_unusable(self, windows: ScanWindows) -> Iterator[Transition]:
        streams = np.unique(windows.stream)
        some = streams[self.sums.totals(streams)[:, len(self._classes) + UNUSABLE] > 0]
        yield from self._scan(
            "InputsUnusable", windows[np.isin(windows.stream, some)], self._test_unusable
        )

    def _test_unusable(self, windows: ScanWindows) -> ScanResult:
        rows = windows.end - windows.start
        share = self.sums.values_over(windows.start, windows.end)[:, UNUSABLE] / rows
        usual, usual_rows = self._usual_unusable[windows.stream].T
        tolerance = self._context.tolerances.unusable_rise
        return ScanResult(
            exceeds(windows, (share, rows), (usual, usual_rows), tolerance),
            lambda at: Explanation(
                f"{share[at]:.0%} of the inputs (the last {rows[at]:,}) are blank, silent,"
                f" faceless or refused, against {usual[at]:.0%} in the reference.",
                "inputs",
            ),
            lambda _: (share - usual, 0.5 / np.sqrt(rows)),
        )

    def _test_collapse(self, windows: ScanWindows) -> ScanResult:
        return self._collapse.test(
            windows,
            self.sums.over(windows.start, windows.end),
            self._usual_shares,
            self._before_collapse,
            self._overpredictions,
            self._label_veto,
        )

    def _before_collapse(self, windows: ScanWindows) -> Floats:
        """For each window, the sums of the traffic before it, leaving out every collapse."""
        held = self._collapse_sums[windows.stream]
        return held if windows.firing else self.sums.upto(windows.start) - held

    def _label_veto(self, windows: ScanWindows, classes: list[int], min_share: Floats) -> Mask:
        reference, scope = self._context.reference, self.scopes[int(windows.stream[0])]
        first, last = (self.sums.event_times(at)[:, 0] for at in (windows.start, windows.end))
        shares, labels = self._labels.latest_shares(scope, first, last, classes)
        mix = reference.true_shares if reference.has_labels else reference.predicted_shares
        usual = mix[classes].sum()
        threshold = LABEL_VETO_LLR * (3 if windows.firing else 1)
        changed = labels * kl_divergence(shares, np.asarray(usual)) >= threshold
        return np.asarray((changed & (shares >= np.maximum(min_share, usual)[:, None])).any(axis=1))
