"""The monitor's in-memory state for one model version."""

import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np

from evenhand.core.groups import MEASURED, group_label
from evenhand.core.model_version import ModelVersion
from evenhand.core.prediction_log import PredictionLog, concatenate
from evenhand.core.schemas.alerts import Alert
from evenhand.core.schemas.status import ModelStatus
from evenhand.core.tolerances import Tolerances
from evenhand.monitoring.daemon.counters import LABELS, PREDICTIONS, VersionCounters
from evenhand.monitoring.daemon.faults import isolate_faults
from evenhand.monitoring.daemon.lifecycle import Lifecycle
from evenhand.monitoring.detection.monitor import ModelMonitor
from evenhand.monitoring.ledger.arrays import pack_arrays, unpack_arrays
from evenhand.monitoring.ledger.rows import LedgerRows

IDLE_STATUS_SECONDS = 10.0
"""How often an idle version's status is updated, since time alone can change a state."""


class ReferenceData(NamedTuple):
    """A reference's rows and, if it was adopted from live traffic, their time span."""

    log: PredictionLog
    since: float | None = None
    until: float | None = None


class VersionState:
    """One model version's counters, detection statistics, reference and lifecycle.

    Rows and labels are counted at once, and queued for the statistics until `flush`.
    """

    def __init__(
        self,
        model: ModelVersion,
        reference: ReferenceData,
        lifecycle: Lifecycle,
        tolerances: Tolerances,
        saved: tuple[bytes, bytes] | None = None,
    ) -> None:
        self.model = model
        self.reference = reference
        self.lifecycle = lifecycle
        self.tolerances = tolerances
        self.codes = {name: code for code, name in enumerate(model.classes)}
        self.counters = VersionCounters(
            len(self.codes), tolerances, unpack_arrays(saved[0]) if saved else None
        )
        self._dirty = saved is None
        self._changed = True
        self._status: ModelStatus | None = None
        self._status_due = 0.0
        self._queued_predictions: list[PredictionLog] = []
        self._queued_labels: list[PredictionLog] = []
        self._queued_retractions: list[PredictionLog] = []
        monitor = None
        if saved:
            with self._isolate_faults("restoring the statistics, which are reset"):
                monitor = ModelMonitor.restore(reference.log, tolerances, unpack_arrays(saved[1]))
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
        self.reference, self._status = reference, None
        self.lifecycle.start_epoch(time.time())
        self._mark_changed()

    def to_log(self, rows: LedgerRows) -> PredictionLog:
        declared = [*MEASURED, *map(group_label, self.tolerances.groups)]
        return rows.to_log(self.model.classes, attributes=[*self.counters.counts, *declared])

    def observe(self, rows: LedgerRows, *, arrived: float) -> None:
        counted = rows.table["original"] == 0
        self.counters.increment("retries", len(rows) - int(counted.sum()))
        self.lifecycle.record_arrival(arrived)
        self._mark_changed()
        if counted.any():
            log = self.counters.admit(self.to_log(rows if counted.all() else rows[counted]))
            self.counters.add_predictions(log)
            self.lifecycle.record_row_time(float(rows.table["time"][-1]))
            self._queued_predictions.append(log)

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
                queue.append(self.counters.admit(log))

    def flush(self) -> None:
        """Pass the queued rows and labels to the statistics, where each call has a fixed cost."""
        for queue, consume in (
            (self._queued_predictions, self._monitor.observe),
            (self._queued_retractions, self._monitor.retract_labels),
            (self._queued_labels, self._monitor.observe_labels),
        ):
            if queue:
                log = concatenate(queue) if len(queue) > 1 else queue[0]
                queue.clear()
                assert log.time is not None
                if (np.diff(log.time) < 0).any():
                    log = log[np.argsort(log.time, kind="stable")]
                with self._isolate_faults("the statistics"):
                    self._record_collapses(consume(log) or ())

    def count_outcomes(self, outcomes: Mapping[str, int]) -> None:
        for outcome, count in outcomes.items():
            self.counters.increment(outcome, count)
        self._mark_changed()

    def count_failure(self) -> None:
        self.counters.increment("monitor_failures")
        self._mark_changed()

    def update_status(self, now: float) -> ModelStatus:
        """Bring the status up to date and return it: the same object while nothing has changed."""
        if self._status is None or self._changed or now >= self._status_due:
            self.flush()
            # Silence is counted from when rows arrived, however old their event times are.
            clock = now - self.lifecycle.last_prediction + self.lifecycle.last_row_time
            status = None
            with self._isolate_faults("the status"):
                status = self._monitor.status(clock)
                self._record_collapses(status.alerts)
            if status is None:
                status = self._status or ModelMonitor(self.reference.log, self.tolerances).status()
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

    def _record_collapses(self, alerts: Sequence[Alert]) -> None:
        for alert in alerts:
            if alert.alert == "PredictionCollapse":
                self.lifecycle.record_collapse(
                    min(alert.time or np.inf, self.lifecycle.last_row_time)
                )

    def _new_monitor(self, reference: ReferenceData) -> ModelMonitor:
        groups = self.counters.groups.blank_copy()
        return ModelMonitor(reference.log, self.tolerances, groups=groups)

    def _mark_changed(self) -> None:
        self._dirty = self._changed = True

    def _isolate_faults(self, work: str) -> AbstractContextManager[None]:
        return isolate_faults(work, self.count_failure)
