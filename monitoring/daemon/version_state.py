"""One model version as the monitor holds it: counters, statistics and their reference."""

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
from evenhand.monitoring.daemon.faults import contained
from evenhand.monitoring.daemon.lifecycle import Lifecycle
from evenhand.monitoring.daemon.tallies import LABELS, PREDICTIONS, Tallies
from evenhand.monitoring.detection.monitor import ModelMonitor
from evenhand.monitoring.ledger.arrays import pack_arrays, unpack_arrays
from evenhand.monitoring.ledger.rows import LedgerRows

IDLE_STATUS_SECONDS = 10.0
"""A state can change with the passing of time alone."""


class Basis(NamedTuple):
    """A reference and, if it was adopted, its span."""

    log: PredictionLog
    since: float | None = None
    until: float | None = None


class VersionState:
    def __init__(
        self,
        model: ModelVersion,
        basis: Basis,
        life: Lifecycle,
        tolerances: Tolerances,
        saved: tuple[bytes, bytes] | None = None,
    ) -> None:
        self.model = model
        self.basis = basis
        self.life = life
        self.tolerances = tolerances
        self.codes = {name: code for code, name in enumerate(model.classes)}
        self.tallies = Tallies(
            len(self.codes), tolerances, unpack_arrays(saved[0]) if saved else None
        )
        self.unsaved = saved is None
        self.changed = True
        """Since the last `status`."""
        self._status: ModelStatus | None = None
        self._status_due = 0.0
        self._unseen: list[PredictionLog] = []
        self._unweighed: list[PredictionLog] = []
        self._retracted: list[PredictionLog] = []
        monitor = None
        if saved:
            with self._contained("restoring the statistics, which begin anew"):
                monitor = ModelMonitor.restore(basis.log, tolerances, unpack_arrays(saved[1]))
        if monitor is None:
            monitor, life.era = ModelMonitor(basis.log, tolerances), time.time()
        self._monitor = monitor

    @property
    def since(self) -> float:
        return -np.inf if self.basis.since is None else self.basis.since

    def rebase(self, basis: Basis) -> None:
        """The statistics begin anew; the counters go on."""
        self.settle()
        self._monitor = ModelMonitor(basis.log, self.tolerances)
        self.basis, self.life.era, self._status = basis, time.time(), None
        self._touch()

    def log(self, rows: LedgerRows) -> PredictionLog:
        declared = {*MEASURED, *map(group_label, self.tolerances.groups)}
        return rows.log(self.model.classes, attributes=declared | self.tallies.counts.keys())

    def observe(self, rows: LedgerRows, *, arrived: float) -> None:
        counted = rows.table["original"] == 0
        self.tallies.plain["retries"] += len(rows) - int(counted.sum())
        self.life.last_prediction = max(self.life.last_prediction, arrived)
        self._touch()
        if counted.any():
            log = self.tallies.admit(self.log(rows if counted.all() else rows[counted]))
            self.tallies.add_predictions(log)
            self.life.last_row_time = max(self.life.last_row_time, float(rows.table["time"][-1]))
            self._unseen.append(log)

    def count_labels(
        self, first: PredictionLog, *, reports: Sequence[int], corrections: int
    ) -> None:
        if len(first):
            self.tallies.add_labels(self.tallies.admit(first))
        np.add.at(self.tallies.reports, np.array(reports, np.intp), 1)
        self.tallies.plain["label_corrections"] += corrections
        self._touch()

    def weigh_labels(self, labels: PredictionLog, *, retracted: PredictionLog) -> None:
        if len(retracted) and self._unweighed:  # it may take back one of those
            self.settle()
        for log, queue in ((labels, self._unweighed), (retracted, self._retracted)):
            if len(log) and len(log := log.labelled()):
                queue.append(self.tallies.admit(log))

    def settle(self) -> None:
        """Let the statistics see what has come since the last call. Each call has a fixed cost."""
        for queue, take in (
            (self._unseen, self._monitor.observe),
            (self._retracted, self._monitor.retract_labels),
            (self._unweighed, self._monitor.observe_labels),
        ):
            if queue:
                log = concatenate(queue) if len(queue) > 1 else queue[0]
                queue.clear()
                assert log.time is not None
                if (np.diff(log.time) < 0).any():
                    log = log[np.argsort(log.time, kind="stable")]
                with self._contained("the statistics"):
                    self._note_collapses(take(log) or ())

    def count_outcomes(self, outcomes: Mapping[str, int]) -> None:
        self.tallies.plain.update(outcomes)
        self._touch()

    def count_failure(self) -> None:
        self.tallies.plain["monitor_failures"] += 1
        self._touch()

    def status(self, now: float) -> ModelStatus:
        """The same object for as long as nothing has changed."""
        if self._status is None or self.changed or now >= self._status_due:
            self.settle()
            # Silence is counted from when rows arrived, however old they said they were.
            clock = now - self.life.last_prediction + self.life.last_row_time
            status = None
            with self._contained("the status"):
                status = self._monitor.status(clock)
                self._note_collapses(status.alerts)
            if status is None:
                status = self._status or ModelMonitor(self.basis.log, self.tolerances).status()
            own = {
                "model": self.model.name,
                "version": self.model.version,
                "predictions": self.tallies.total(PREDICTIONS),
                "labels": self.tallies.total(LABELS),
            }
            self._status = status.model_copy(update=own)
            self.changed, self._status_due = False, now + IDLE_STATUS_SECONDS
        return self._status

    def state(self) -> tuple[bytes, bytes]:
        self.settle()
        statistics = b""
        with self._contained("saving the statistics"):
            statistics = pack_arrays(self._monitor.state())
        self.unsaved = False
        return pack_arrays(self.tallies.state()), statistics

    def _note_collapses(self, alerts: Sequence[Alert]) -> None:
        for alert in alerts:
            if alert.alert == "PredictionCollapse":
                self.life.note_collapse(min(alert.time or np.inf, self.life.last_row_time))

    def _touch(self) -> None:
        self.unsaved = self.changed = True

    def _contained(self, work: str) -> AbstractContextManager[None]:
        return contained(work, self.count_failure)
