"""The entry point to detection. It has no I/O and no clock, so live traffic and replay agree."""

import json
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from evenhand.core.groups import GroupRegistry
from evenhand.core.metrics.recent import RecentFigures
from evenhand.core.prediction_log import PredictionLog, section
from evenhand.core.schemas.alerts import Alert, AlertState, State
from evenhand.core.schemas.status import ModelStatus
from evenhand.core.tolerances import Tolerances
from evenhand.monitoring.detection.alert_states import (
    active_alerts,
    alert_states,
    estimated_accuracy,
    with_cause,
)
from evenhand.monitoring.detection.concentration import DEFAULT_TOLERANCES
from evenhand.monitoring.detection.suite import DetectorSuite

MAX_STEP_ROWS, MAX_STEP_SCORES = 16_384, 2_000_000
"""A batch is processed in steps of at most this size, which bounds the memory that it takes."""


class ModelMonitor:
    """Monitors one model version: takes its predictions and labels, and gives alerts and a status.

    The methods that take rows return the alerts that those rows turned on, in order.
    """

    def __init__(
        self,
        reference: PredictionLog,
        tolerances: Tolerances = DEFAULT_TOLERANCES,
        *,
        groups: GroupRegistry | None = None,
    ) -> None:
        self.groups = groups or GroupRegistry(tolerances)
        self._recent = RecentFigures(reference)
        self._suite = DetectorSuite(reference, self.groups, tolerances)
        self._step = min(MAX_STEP_ROWS, MAX_STEP_SCORES // len(reference.classes))

    def observe(self, log: PredictionLog) -> list[Alert]:
        """Take predictions, and ignore their labels."""
        log = self.groups.admit(log)
        self._recent.observe(log)
        return self._in_steps(log, partial(self._suite.observe, with_labels=False))

    def observe_labels(self, log: PredictionLog) -> list[Alert]:
        """Take labels for earlier predictions, in any order, each on a copy of its row."""
        log = self.groups.admit(log)
        self._recent.observe_labels(log)
        return self._in_steps(log, self._suite.observe_labels)

    def retract_labels(self, log: PredictionLog) -> None:
        """Take back rows given to `observe_labels`. To correct one, then observe its new label."""
        log = self.groups.admit(log)
        self._recent.retract_labels(log)
        self._suite.retract_labels(log)

    def play(self, log: PredictionLog) -> list[Alert]:
        """Take predictions, each with its label if it has one."""
        log = self.groups.admit(log)
        self._recent.observe(log)
        self._recent.observe_labels(log)
        return self._in_steps(log, partial(self._suite.observe, with_labels=True))

    def _in_steps(
        self, log: PredictionLog, observe: Callable[[PredictionLog], list[Alert]]
    ) -> list[Alert]:
        raised = []
        for start in range(0, len(log), self._step):
            before = list(self._suite.alerts())
            new = sorted(observe(log[start : start + self._step]), key=lambda alert: alert.row)
            for alert in new:
                earlier = before + [other for other in new if other.row <= alert.row]
                raised.append(with_cause(alert, earlier, self._suite))
        return raised

    def status(self, now: float | None = None) -> ModelStatus:
        """With `now`, on the rows' own clock, evidence that has grown old is `stale`."""
        states = alert_states(self._suite, self.groups, now)
        firing = {(s.alert, s.attribute, s.group) for s in states if s.state == "firing"}
        alerts = [
            a for a in active_alerts(self._suite) if (a.alert, a.attribute, a.group) in firing
        ]
        state, verdict = _verdict(alerts, states)
        return ModelStatus(
            **dict(self._recent.traffic()),
            state=state,
            verdict=verdict,
            alerts=alerts,
            states=states,
            estimated_accuracy=None
            if state == "stale"
            else estimated_accuracy(self._suite, alerts),
        )

    def state(self) -> dict[str, NDArray[Any]]:
        """All that `restore` needs, as arrays that `np.savez` stores without pickling.

        Ledgers store these keys, so they must not change.
        """
        return {
            **{f"recent.{name}": array for name, array in self._recent.state().items()},
            **{f"watch.{name}": array for name, array in self._suite.state().items()},
            "groups": np.array(json.dumps(self.groups.values).encode()),
        }

    @classmethod
    def restore(
        cls, reference: PredictionLog, tolerances: Tolerances, state: Mapping[str, NDArray[Any]]
    ) -> Self:
        groups = GroupRegistry(tolerances, json.loads(state["groups"].item()))
        monitor = cls(reference, tolerances, groups=groups)
        monitor._recent = RecentFigures.restore(reference, section(state, "recent."))
        monitor._suite.restore(section(state, "watch."))
        return monitor


def _verdict(alerts: list[Alert], states: list[AlertState]) -> tuple[State, str]:
    if alerts:
        return "firing", alerts[0].message
    overall = {state.alert: state.state for state in states if state.attribute is None}
    if overall["PredictionCollapse"] == "stale":
        return "stale", "There have been no predictions for 15 minutes."
    if overall["PredictionCollapse"] == "insufficient":
        return "insufficient", "There are too few predictions to judge."
    seen = "look healthy" if overall["ModelDegraded"] == "ok" else "have not collapsed"
    if overall["AccuracyDropped"] == "ok":
        return "ok", f"The predictions {seen}, and labels show no loss of accuracy."
    return "ok", f"The predictions {seen}. There are too few labels to judge accuracy."
