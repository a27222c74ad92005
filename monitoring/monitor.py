"""Watches one model version. It has no I/O and no clock, so live traffic and replay agree."""

import json
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from monitoring.alerts import SEVERITIES, Alert, AlertState
from monitoring.figures.recent import Recent
from monitoring.groups import Groups
from monitoring.log import MISSING, Log
from monitoring.logarrays import section
from monitoring.status import ModelStatus
from monitoring.tolerances import Tolerances

DEFAULTS = Tolerances()
WINDOW = 128


def collapsed(log: Log, tolerances: Tolerances = DEFAULTS) -> str | None:
    """A sentence if a finished log is collapsed."""
    counts = np.bincount(log.predicted[log.predicted != MISSING], minlength=1)
    if counts.max() <= tolerances.takeover * counts.sum():
        return None
    return f"{log.classes[counts.argmax()]} takes {counts.max() / counts.sum():.0%} of predictions."


class Monitor:
    def __init__(self, reference: Log, tolerances: Tolerances = DEFAULTS) -> None:
        self.groups = Groups(tolerances)
        self._classes = reference.classes
        self._recent = Recent(reference)
        self._latest = np.zeros(0, np.int32)
        self._rows = 0
        self._alerts: list[Alert] = []

    def observe(self, log: Log) -> list[Alert]:
        self._recent.observe(self.groups.admit(log))
        self._rows += len(log)
        self._latest = np.concatenate([self._latest, log.predicted])[-WINDOW:]
        sentence = len(self._latest) == WINDOW and collapsed(Log(self._classes, self._latest))
        if not sentence:
            self._alerts = []
        elif not self._alerts:
            self._alerts = [
                Alert(
                    alert="PredictionCollapse",
                    severity="critical",
                    row=self._rows,
                    message=sentence,
                )
            ]
            return self._alerts
        return []

    def observe_labels(self, log: Log) -> list[Alert]:
        self._recent.observe_labels(self.groups.admit(log))
        return []

    def retract_labels(self, log: Log) -> None:
        self._recent.retract_labels(self.groups.admit(log))

    def play(self, log: Log) -> list[Alert]:
        return self.observe(log) + self.observe_labels(log)

    def status(self, now: float | None = None) -> ModelStatus:
        states = [
            AlertState(
                alert=name,
                state="firing" if name in {a.alert for a in self._alerts} else "insufficient",
            )
            for name in SEVERITIES
        ]
        return ModelStatus(
            **dict(self._recent.traffic()),
            state="firing" if self._alerts else "insufficient",
            verdict=self._alerts[0].message if self._alerts else "There is too little evidence.",
            alerts=self._alerts,
            states=states,
        )

    def state(self) -> dict[str, NDArray[Any]]:
        kept = {f"recent.{name}": array for name, array in self._recent.state().items()}
        return kept | {"groups": np.array(json.dumps(self.groups.values).encode())}

    @classmethod
    def restore(
        cls, reference: Log, tolerances: Tolerances, state: Mapping[str, NDArray[Any]]
    ) -> Self:
        monitor = cls(reference, tolerances)
        monitor.groups = Groups(tolerances, json.loads(state["groups"].item()))
        monitor._recent = Recent.restore(reference, section(state, "recent."))
        return monitor
