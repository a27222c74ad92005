"""The monitor's in-memory state for one model version."""

import secrets
import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import NamedTuple

import numpy as np

from evenhand.core.model_version import UNNAMED_VERSION, ModelVersion
from evenhand.core.prediction_log import PredictionLog, concatenate, time_order
from evenhand.core.schemas.alerts import Alert
from evenhand.core.schemas.reference import format_time
from evenhand.core.schemas.status import LeftOutReason, ModelStatus
from evenhand.core.settings import Settings
from evenhand.monitoring.daemon.counters import LABELS, PREDICTIONS, VersionCounters
from evenhand.monitoring.daemon.faults import isolate_faults
from evenhand.monitoring.daemon.lateness import out_of_order
from evenhand.monitoring.daemon.lifecycle import Lifecycle
from evenhand.monitoring.detection.alert_states import Present
from evenhand.monitoring.detection.arrays import Floats
from evenhand.monitoring.detection.cadence import MAX_DELAY_SECONDS, STALE_SECONDS
from evenhand.monitoring.detection.monitor import ModelMonitor
from evenhand.monitoring.ledger.arrays import pack_arrays, unpack_arrays
from evenhand.monitoring.ledger.clock import STEP_SECONDS
from evenhand.monitoring.ledger.rows import LedgerRows

IDLE_STATUS_SECONDS = 10.0
"""How often an idle version's status is updated, since time alone can change a state."""


class ReferenceData(NamedTuple):
    """A reference's rows and, if it was adopted from live traffic, their time span."""

    log: PredictionLog
    since: float | None = None
    until: float | None = None
    shipped: PredictionLog | None = None
    """The model's own reference, whose accuracy stands while an adopted one has no labels."""


class VersionState:
    """One model version's counters, detection statistics, reference and lifecycle.

    Rows and labels are counted at once, and queued for the statistics until `flush`.
    """

    def __init__(
        self,
        model: ModelVersion,
        reference: ReferenceData,
        lifecycle: Lifecycle,
        settings: Settings,
        saved: tuple[bytes, bytes] | None = None,
    ) -> None:
        self.model = model
        self.reference = reference
        self.lifecycle = lifecycle
        self.tolerances, self._outcomes = settings.alerts, settings.outcomes
        self.codes = {name: code for code, name in enumerate(model.classes)}
        self.counters = VersionCounters(
            len(self.codes), self.tolerances, unpack_arrays(saved[0]) if saved else None
        )
        self._dirty = saved is None
        self._changed = True
        self._status: ModelStatus | None = None
        self._status_due = 0.0
        self._queued_predictions: list[PredictionLog] = []
        self._queued_labels: list[PredictionLog] = []
        self._queued_retractions: list[PredictionLog] = []
        self._left_out: Counter[LeftOutReason] = Counter()
        self._outage = ""
        self._before_jump: bytes | None = None
        """The statistics as they were when the clock jumped ahead."""
        monitor = None
        if saved:
            with self._isolate_faults("restoring the statistics, which are reset"):
                monitor = self._new_monitor(reference, saved[1])
        if monitor is None:
            monitor = self._new_monitor(reference)
            lifecycle.start_epoch(time.time())
        self._monitor = monitor

    @property
    def changed(self) -> bool:
        """Whether anything has changed since the last status update."""
        return self._changed

    @property
    def dirty(self) -> bool:
        """Whether anything has changed since the last checkpoint."""
        return self._dirty

    @property
    def reference_start(self) -> float:
        return -np.inf if self.reference.since is None else self.reference.since

    def record_announcement(
        self, model: ModelVersion, announced: float, *, fallback_reference: bool
    ) -> None:
        """`model` has the same key as before, but may have other aliases."""
        self.model = model
        self.lifecycle.record_announcement(announced, fallback_reference=fallback_reference)
        self._changed = True

    def set_reference(self, reference: ReferenceData) -> None:
        """Reset the statistics to compare with this reference. The counters go on."""
        self.flush()
        self._monitor = self._new_monitor(reference)
        self.reference, self._status, self._before_jump = reference, None, None
        self.lifecycle.start_epoch(time.time())
        self._mark_changed()

    def remember_statistics(self) -> None:
        """Keep them as they are now, in case the clock that has just jumped ahead comes back."""
        self.flush()
        self._before_jump = pack_arrays(self._monitor.state())

    def rewind(self, now: float) -> None:
        """Take times in the future out of the statistics, to which all later rows would be late."""
        self.flush()
        if self.lifecycle.last_row_time > now + STEP_SECONDS:
            rows = self._monitor.status().coverage.rows
            self._monitor = self._new_monitor(self.reference, self._before_jump)
            if self._before_jump is None:
                self.lifecycle.start_epoch(now)
            else:
                self.leave_out({"backfilled": rows - self._monitor.status().coverage.rows})
        self.lifecycle.rewind(now)
        self._before_jump, self._status_due = None, 0.0
        self._mark_changed()

    def forget_subjects(self, subjects: Collection[int]) -> None:
        """Give the recent rows of these subjects a random one each."""
        self.flush()
        state = self._monitor.state()
        for name in [name for name in state if name.endswith(".subject")]:
            for subject in map(np.uint64, subjects):
                other = np.uint64(secrets.randbits(64))
                state[name] = np.where(state[name] == subject, other, state[name])
        self._monitor = self._new_monitor(self.reference, pack_arrays(state))
        self._before_jump = None
        self._mark_changed()

    def to_log(self, rows: LedgerRows) -> PredictionLog:
        declared = self.counters.groups.declared_attributes
        return rows.to_log(self.model.classes, attributes=[*self.counters.counts, *declared])

    def observe(self, rows: LedgerRows, upload_ends: Floats, *, arrived: float) -> None:
        """Take rows in the order of their times."""
        counted = rows.table["original"] == 0
        self.counters.increment("retries", retries := len(rows) - int(counted.sum()))
        self.lifecycle.record_arrival(arrived)
        self.leave_out({"retry": retries})
        if not counted.any():
            return
        log, ends = self.to_log(rows if counted.all() else rows[counted]), upload_ends[counted]
        self.counters.add_predictions(self.counters.admit(log))
        assert log.time is not None
        latest = self.lifecycle.last_row_time
        if self._monitor.has_fault:  # no old row may end it, whatever else its upload holds
            ends = np.where(np.isnan(ends), ends, log.time)
        delayed = (ends < latest).any()
        watermarks = self._monitor.watermarks(log) if delayed else latest
        skipped, reasons = out_of_order(log, ends, latest=latest, watermarks=watermarks)
        self.leave_out(reasons)
        old = (upload_ends[counted] < arrived - MAX_DELAY_SECONDS) & (log.time >= latest)
        for chosen, history in ((old & ~skipped, True), (~old & ~skipped, False)):
            if chosen.any():
                self._queue(log if chosen.all() else log[chosen], arrived=arrived, history=history)

    def leave_out(self, rows: Mapping[LeftOutReason, int]) -> None:
        """Count rows, by reason, that the statistics will not see."""
        self._left_out.update(rows)
        self._mark_changed()

    def count_labels(
        self, first: PredictionLog, *, reports: Sequence[int], corrections: int
    ) -> None:
        """Update the counters. `first` has the predictions that got their first sample label."""
        if len(first):
            self.counters.add_labels(self.counters.admit(first))
        self.counters.add_reports(reports)
        self.counters.increment("label_corrections", corrections)
        self._mark_changed()

    def observe_labels(self, labels: PredictionLog, *, retracted: PredictionLog) -> None:
        """Queue labels for the statistics, with the earlier labels that they correct."""
        if len(retracted) and self._queued_labels:  # it may retract a queued label
            self.flush()
        for log, queue in ((labels, self._queued_labels), (retracted, self._queued_retractions)):
            if len(log) and len(log := log.labelled()):
                queue.append(log)

    def flush(self) -> None:
        """Pass the queued rows and labels to the statistics, where each call has a fixed cost."""
        left_out, self._left_out = +self._left_out, Counter()
        if self._queued_predictions or left_out:
            log = self._take(self._queued_predictions)
            with isolate_faults("the statistics", partial(self._count_lost_batch, len(log))):
                self._record_collapses(self._monitor.observe(log, left_out))
        for queue, consume in (
            (self._queued_retractions, self._monitor.retract_labels),
            (self._queued_labels, self._monitor.observe_labels),
        ):
            if queue:
                with self._isolate_faults("the statistics"):
                    self._record_collapses(consume(self._take(queue)) or ())

    def count_outcomes(self, outcomes: Mapping[str, int]) -> None:
        for outcome, count in outcomes.items():
            self.counters.increment(outcome, count)
        self._mark_changed()

    def count_failure(self) -> None:
        self.counters.increment("monitor_failures")
        self._mark_changed()

    def update_status(self, now: float, *, outage: str = "") -> ModelStatus:
        """Bring the status up to date and return it: the same object while nothing has changed.

        `outage` says why rows may not be reaching the monitor.
        """
        due = self._changed or now >= self._status_due or outage != self._outage
        if self._status is None or due:
            self.flush()
            self._outage, status = outage, None
            with self._isolate_faults("the status"):
                status = self._monitor.status(self._present(now))
                self._record_collapses(status.alerts)
            if status is None:
                status = self._status or ModelMonitor(self.reference.log, self.tolerances).status()
                verdict = "The monitor failed to work out its status, so these figures are old."
                status = status.model_copy(update={"state": "stale", "verdict": verdict})
            own = {
                "model": self.model.name,
                "version": self.model.version,
                "predictions": self.counters.total(PREDICTIONS),
                "labels": self.counters.total(LABELS),
            }
            self._status = status.model_copy(update=own)
            self._changed, self._status_due = False, now + IDLE_STATUS_SECONDS
        return self._status

    def skip_status_update(self) -> None:
        """Clear `changed` for a version that is not shown, so that it prompts no snapshot."""
        self._changed = False

    def take_checkpoint(self) -> tuple[bytes, bytes]:
        """Flush, clear `dirty`, and return the packed counters and statistics to be saved."""
        self.flush()
        statistics = b""
        with self._isolate_faults("saving the statistics"):
            statistics = pack_arrays(self._monitor.state())
        self._dirty = False
        return pack_arrays(self.counters.state()), statistics

    def _queue(self, log: PredictionLog, *, arrived: float, history: bool) -> None:
        if self.lifecycle.history_after is not None and not history:
            self.flush()
            self._monitor.start_afresh(after=self.lifecycle.history_after)
        assert log.time is not None
        self.lifecycle.record_rows(log.time, history=history, arrived=arrived)
        self._queued_predictions.append(log)

    def _present(self, now: float) -> Present:
        lifecycle, blind = self.lifecycle, self._outage
        arrived = lifecycle.last_in_order or lifecycle.last_prediction
        if lifecycle.history_after is not None and not blind:
            blind = (
                "Nothing is known of the present: the newest prediction that has come is from"
                f" {format_time(lifecycle.last_row_time)} UTC."
            )
        if (
            arrived < lifecycle.last_prediction - STALE_SECONDS
            and now < lifecycle.last_prediction + STALE_SECONDS
        ):
            blind = (
                blind or "Rows keep coming, but for 15 minutes none has been new enough to test."
            )
        # Silence is counted from when rows arrived, so that a nightly batch is fresh when it comes.
        clock = now - arrived + lifecycle.last_row_time
        return Present(clock, lifecycle.history_after, blind)

    def _take(self, queue: list[PredictionLog]) -> PredictionLog:
        """Empty a queue into one log, in the order of its times."""
        if not queue:
            return self.reference.log[:0]
        log = concatenate(queue) if len(queue) > 1 else queue[0]
        queue.clear()
        assert log.time is not None
        return log[time_order(log.time)] if (np.diff(log.time) < 0).any() else log

    def _count_lost_batch(self, rows: int) -> None:
        self.count_failure()
        self.leave_out({"failed": rows})

    def _record_collapses(self, alerts: Sequence[Alert]) -> None:
        for alert in alerts:
            if alert.alert == "PredictionCollapse":
                self.lifecycle.record_collapse(
                    min(alert.time or np.inf, self.lifecycle.last_row_time)
                )

    def _new_monitor(self, reference: ReferenceData, saved: bytes | None = None) -> ModelMonitor:
        return ModelMonitor(
            reference.log,
            self.tolerances,
            outcomes=self._outcomes,
            groups=self.counters.groups.values,
            for_accuracy=reference.shipped,
            versioned=(self.model.name, self.model.version) != UNNAMED_VERSION,
            state=None if saved is None else unpack_arrays(saved),
        )

    def _mark_changed(self) -> None:
        self._dirty = self._changed = True

    def _isolate_faults(self, work: str) -> AbstractContextManager[None]:
        return isolate_faults(work, self.count_failure)
