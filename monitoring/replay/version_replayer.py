"""Runs one model version's rows through its monitor."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from evenhand.core.categorical import MISSING
from evenhand.core.groups import OTHER
from evenhand.core.metrics.summary import summarise
from evenhand.core.metrics.tally import Tally
from evenhand.core.metrics.timeline import Timeline
from evenhand.core.outcomes import NO_OUTCOMES, Outcomes
from evenhand.core.prediction_log import PredictionLog, concatenate
from evenhand.core.schemas.alerts import Alert
from evenhand.core.tolerances import Tolerances
from evenhand.monitoring.detection.alert_tracker import EventTime
from evenhand.monitoring.detection.monitor import ModelMonitor, identity
from evenhand.monitoring.replay.result import ReplayedAlert, ReplayedVersion
from evenhand.monitoring.replay.whole_log import selection_gaps

MAX_ATTRIBUTES = 64
CLUSTER_ROWS = 200_000
"""The figures treat a subject's rows as one cluster within a stretch of this many rows.

Rows without subjects are gathered too, since each addition has a cost for each group.
"""

type VersionName = tuple[str, str]
"""A model's name and its version."""


class VersionReplayer:
    """Feeds one version's monitor, and accumulates its alerts and the figures of all its rows."""

    def __init__(
        self,
        version: VersionName,
        reference: PredictionLog,
        tolerances: Tolerances,
        outcomes: Outcomes = NO_OUTCOMES,
    ) -> None:
        self._model, self._version = version
        self._monitor = ModelMonitor(
            reference,
            tolerances,
            outcomes=outcomes,
            versioned=bool(self._version),
            on_end=self._record_end,
        )
        self._tally = Tally(reference.classes)
        self._untallied: list[PredictionLog] = []
        self._history = Timeline(reference.classes, width=64)
        self._max_groups, self._impact_ratio = tolerances.max_groups, tolerances.impact_ratio
        self._rows = 0
        self._places = PlaceIndex()
        self._raised: list[Alert] = []
        self._ends: dict[tuple[object, ...], EventTime] = {}

    def play(self, log: PredictionLog, places: NDArray[np.intp]) -> None:
        """`places` has the rows' indices in the whole log."""
        self._places.add(places)
        self._raised += self._monitor.play(log)
        self._rows += len(log)
        answered = log.predicted != MISSING
        self._history.add(places[answered].astype(np.float64), log.predicted[answered])
        self._untallied.append(self._monitor.groups.recode(replace(log, scores=None)))
        if sum(map(len, self._untallied)) >= (
            CLUSTER_ROWS if log.subject is not None else CLUSTER_ROWS // 4
        ):
            self._add_to_tally()

    def alerts(self) -> list[ReplayedAlert]:
        found = []
        for alert in self._raised:
            end = self._ends.get(identity(alert))
            found.append(
                ReplayedAlert(
                    **dict(self._in_the_log(alert)),
                    model=self._model,
                    version=self._version,
                    ended_row=self._places.row(end.row) if end else None,
                    ended_time=end.known_time if end else None,
                )
            )
        return found

    def finish(self, *, by_default: bool = False) -> ReplayedVersion:
        """`by_default` says that some rows had no prediction, so their scores decided."""
        self._add_to_tally()
        status = self._monitor.status()
        two = len(status.classes) == 2
        outcomes = status.figures.outcomes.at_default_threshold(two and by_default)
        figures = summarise(self._tally, outcomes)
        named = {(a.attribute, a.group) for a in self._raised if a.alert == "SelectionRateGap"}
        found = selection_gaps(figures, self._impact_ratio, rows=self._rows)
        if last := [alert for alert in found if (alert.attribute, alert.group) not in named]:
            self._raised += last
            update: dict[str, object] = {"state": "firing", "alerts": [*status.alerts, *last]}
            if all(alert.severity == "info" for alert in status.alerts):
                update["verdict"] = last[0].message
            status = status.model_copy(update=update)
        return ReplayedVersion(
            model=self._model,
            version=self._version,
            rows=self._rows,
            state=status.state,
            verdict=status.verdict,
            active=list(map(self._in_the_log, status.alerts)),
            estimated_accuracy=status.estimated_accuracy,
            estimated_loss=status.estimated_loss,
            group_losses=status.group_losses,
            coverage=status.coverage,
            figures=figures,
            history=self._history.points(),
            reference=status.reference,
        )

    def _record_end(self, alert: Alert, at: EventTime) -> None:
        self._ends[identity(alert)] = at

    def _in_the_log(self, alert: Alert) -> Alert:
        """The alert with the whole log's row numbers."""
        row, onset = (self._places.row(row or alert.row) for row in (alert.row, alert.onset_row))
        return alert.model_copy(update={"row": row, "onset_row": onset})

    def _add_to_tally(self) -> None:
        if self._untallied:
            self._tally.add(concatenate(self._untallied))
        self._untallied = []
        # Groups that have lost their places keep their figures, up to as many again.
        for attribute, groups in list(self._tally.sums.items()):
            watched = self._monitor.groups.values.get(attribute, ())
            if attribute and not watched and len(self._tally.sums) > MAX_ATTRIBUTES:
                del self._tally.sums[attribute]
            elif len(groups) > (keep := max(len(watched), self._max_groups)):
                self._tally.pool_smallest(attribute, keep=keep, spare=watched, into=OTHER)


class PlaceIndex:
    """Maps a version's row numbers to the log's. It keeps only where a run of rows begins."""

    def __init__(self) -> None:
        self._rows = 0
        self._runs: list[NDArray[np.intp]] = []

    def add(self, places: NDArray[np.intp]) -> None:
        starts = np.flatnonzero(np.diff(places, prepend=-2) != 1)
        self._runs.append(np.stack([self._rows + starts, places[starts]]))
        self._rows += len(places)

    def row(self, number: int) -> int:
        """Both are counted from 1."""
        if len(self._runs) > 1:
            self._runs = [np.hstack(self._runs)]
        index, runs = max(number - 1, 0), self._runs[0]
        first, place = runs[:, np.searchsorted(runs[0], index, side="right") - 1]
        return int(place + index - first + 1)
