"""The entry point to detection. It has no I/O and no clock, so live traffic and replay agree."""

import json
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenhand.core.group_registry import Admission, GroupRegistry
from evenhand.core.metrics.recent import RecentFigures
from evenhand.core.outcomes import NO_OUTCOMES, Outcomes, follows_default_threshold
from evenhand.core.prediction_log import PredictionLog, section
from evenhand.core.schemas.alerts import Alert, Loss
from evenhand.core.schemas.status import LeftOutReason, ModelStatus
from evenhand.core.tolerances import Tolerances
from evenhand.monitoring.detection.alert_states import Present, alert_states, current_alerts
from evenhand.monitoring.detection.alert_tracker import EventTime, Transition
from evenhand.monitoring.detection.arrays import Floats
from evenhand.monitoring.detection.cadence import HOUR
from evenhand.monitoring.detection.causes import with_cause
from evenhand.monitoring.detection.concentration import DEFAULT_TOLERANCES
from evenhand.monitoring.detection.reference import MIN_ROWS
from evenhand.monitoring.detection.suite import DetectorSuite
from evenhand.monitoring.detection.verdict import PREDICTION_FAULTS, selection_caveats, verdict

MAX_STEP_ROWS, MAX_STEP_SCORES = 16_384, 2_000_000
"""A batch is processed in steps of at most this size, which bounds the memory that it takes."""
MIN_STEP_ROWS, MAX_STEP_SECONDS = 256, 2 * HOUR
"""Silent groups are looked for after each step, so a step of slow traffic is cut short."""


class ModelMonitor:
    """Monitors one model version: takes its predictions and labels, and gives alerts and a status.

    The methods that take rows return the alerts that those rows turned on, in order.
    """

    def __init__(
        self,
        reference: PredictionLog,
        tolerances: Tolerances = DEFAULT_TOLERANCES,
        *,
        outcomes: Outcomes = NO_OUTCOMES,
        groups: Mapping[str, tuple[str, ...]] | None = None,
        for_accuracy: PredictionLog | None = None,
        versioned: bool = False,
        on_end: Callable[[Alert, EventTime], object] = lambda alert, at: None,
        state: Mapping[str, NDArray[Any]] | None = None,
    ) -> None:
        """`groups` keep their spellings. `for_accuracy` stands in for a reference without labels.

        `versioned` says that all rows are known to come from one model. `on_end` is told of each
        alert that turns off. A `state` of another reference raises `ValueError`.
        """
        groups = json.loads(state["groups"].item()) if state else groups
        self.groups = GroupRegistry(tolerances, groups)
        self._suite = DetectorSuite(
            reference,
            self.groups,
            tolerances,
            outcomes=outcomes.among(reference.classes),
            for_accuracy=for_accuracy,
        )
        self._step = min(MAX_STEP_ROWS, MAX_STEP_SCORES // len(reference.classes))
        self._versioned, self._on_end = versioned, on_end
        if state:
            self._recent = RecentFigures.restore(reference, section(state, "recent."), outcomes)
            self._suite.restore(section(state, "watch."))
        else:
            self._recent = RecentFigures(reference, outcomes)

    def observe(
        self, log: PredictionLog, left_out: Mapping[LeftOutReason, int] | None = None
    ) -> list[Alert]:
        """Take predictions, and ignore their labels. `left_out` has rows that came with them."""
        self._suite.coverage.count(0, left_out := left_out or {})
        if not len(log):
            return self._report(partial(self._suite.leave_out, left_out))
        admission = self._admit(log)
        self._recent.observe(admission.log)
        return self._observe(admission, left_out, with_labels=False)

    def observe_labels(self, log: PredictionLog) -> list[Alert]:
        """Take labels for earlier predictions, in any order, each on a copy of its row."""
        log = self._admit(log).log
        self._recent.observe_labels(log)
        steps = (log[start : start + self._step] for start in range(0, len(log), self._step))
        return [
            a for step in steps for a in self._report(partial(self._suite.observe_labels, step))
        ]

    def retract_labels(self, log: PredictionLog) -> None:
        """Take back rows given to `observe_labels`. To correct one, then observe its new label."""
        log = self.groups.recode(log)
        self._recent.retract_labels(log)
        self._suite.retract_labels(log)

    def play(self, log: PredictionLog) -> list[Alert]:
        """Take predictions, each with its label if it has one."""
        admission = self._admit(log)
        self._recent.observe(admission.log)
        self._recent.observe_labels(admission.log)
        return self._observe(admission, {}, with_labels=True)

    def start_afresh(self, *, after: float) -> None:
        """End the alerts that predictions after this time raised, since those are history."""
        self._report(partial(self._suite.start_afresh, after=after))

    @property
    def has_fault(self) -> bool:
        """Whether predictions have raised a warning or a page that is still on."""
        return any(alert.alert in PREDICTION_FAULTS for alert in self._suite.alerts())

    def watermarks(self, log: PredictionLog) -> Floats | float:
        """For each row, the time up to which its source has been watched, or else all traffic."""
        return self._suite.by_group.watermarks(log.groups, self._suite.now.time)

    def status(self, present: Present | None = None) -> ModelStatus:
        suite, present, traffic = self._suite, present or Present(), self._recent.traffic()
        if len(suite.crowd.latest) >= MIN_ROWS and follows_default_threshold(suite.crowd.latest):
            outcomes = traffic.figures.outcomes.at_default_threshold(True)
            figures = traffic.figures.model_copy(update={"outcomes": outcomes})
            traffic = traffic.model_copy(update={"figures": figures})
        on = current_alerts(suite, present)
        alerts = [with_cause(alert, on, versioned=self._versioned) for alert in on]
        states = alert_states(suite, self.groups, alerts, present)
        state, sentence = verdict(
            alerts,
            states,
            caveats=[
                *selection_caveats(traffic.figures, states, suite.context.tolerances),
                *suite.coverage.caveats(),
            ],
            has_scores=suite.overall.has_scores(),
            labelled=traffic.figures.accuracy,
            usual=suite.accuracy.usual_accuracy,
            tolerance=suite.context.tolerances.accuracy_drop,
        )
        loss, accuracy = (None, None) if state == "stale" else suite.overall.estimate(suite.crowd)
        on_labels = any(alert.alert == "AccuracyDropped" for alert in alerts)
        if loss and on_labels and loss.upper < suite.context.tolerances.accuracy_drop:
            loss = None  # labels have refuted it
        group_losses: dict[str, dict[str, Loss]] = {}
        for (attribute, group), own in suite.by_group.losses().items():
            group_losses.setdefault(str(attribute), {})[str(group)] = own
        return ModelStatus(
            **dict(traffic),
            state=state,
            verdict=sentence,
            alerts=alerts,
            states=states,
            estimated_accuracy=accuracy,
            estimated_loss=loss,
            group_losses=group_losses,
            coverage=suite.coverage.totals(),
        )

    def state(self) -> dict[str, NDArray[Any]]:
        """All that a new monitor needs to go on, as arrays that `np.savez` stores without pickling.

        Ledgers store these keys, so they must not change.
        """
        return {
            **{f"recent.{name}": array for name, array in self._recent.state().items()},
            **{f"watch.{name}": array for name, array in self._suite.state().items()},
            "groups": np.array(json.dumps(self.groups.values).encode()),
        }

    def _admit(self, log: PredictionLog) -> Admission:
        admission = self.groups.admit(log)
        self._recent.release(admission)
        for ended in self._suite.release(admission):
            self._on_end(ended.alert, ended.at)
        return admission

    def _observe(
        self, admission: Admission, left_out: Mapping[LeftOutReason, int], *, with_labels: bool
    ) -> list[Alert]:
        raised, log = [], admission.log
        for start, end in pairwise([*self._step_starts(log), len(log)]):
            part = (end - start) / len(log)
            observe = partial(
                self._suite.observe,
                log[start:end],
                with_labels=with_labels,
                left_out={reason: rows * part for reason, rows in left_out.items()},
                unplaced={name: rows * part for name, rows in admission.unplaced.items()},
            )
            raised += self._report(observe)
        return raised

    def _step_starts(self, log: PredictionLog) -> Iterator[int]:
        latest = np.fmax.accumulate(log.time) if log.groups and log.time is not None else None
        start = 0
        while start < len(log):
            yield start
            rows = self._step
            if latest is not None:
                soon = ~(latest[start : start + rows] > latest[start] + MAX_STEP_SECONDS)
                rows = max(int(soon.sum()), min(MIN_STEP_ROWS, rows))
            start += rows

    def _report(self, advance: Callable[[], list[Transition]]) -> list[Alert]:
        """Run a step. Each alert that it raises gets its cause from those that were on by then."""
        raised, on = [], self._suite.alerts()
        transitions = sorted(advance(), key=lambda each: each.at.row)
        for transition in transitions:
            if transition.on:
                row = transition.at.row
                then = on + [each.alert for each in transitions if each.on and each.at.row == row]
                raised.append(with_cause(transition.alert, then, versioned=self._versioned))
                on.append(transition.alert)
            else:
                on = [alert for alert in on if identity(alert) != identity(transition.alert)]
                self._on_end(transition.alert, transition.at)
        return raised


def identity(alert: Alert) -> tuple[object, ...]:
    """What stays the same from an alert's turning on to its end."""
    class_ = alert.class_ if alert.alert == "ClassRecallLow" else None
    return alert.alert, alert.attribute, alert.group, class_, alert.row
