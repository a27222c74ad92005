"""Reads a `DetectorSuite` for the status: which alerts are on, and which tests have evidence."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from evenhand.core.group_registry import GroupRegistry
from evenhand.core.schemas.alerts import SEVERITIES, Alert, AlertName, AlertState, State
from evenhand.monitoring.detection.alert_tracker import AlertTracker
from evenhand.monitoring.detection.cadence import DAY, STALE_SECONDS
from evenhand.monitoring.detection.crowd_accuracy import ESTIMATE_ROWS
from evenhand.monitoring.detection.label_history import EVERYONE, Scope
from evenhand.monitoring.detection.overall_stream import ONLY_STREAM
from evenhand.monitoring.detection.reference import MIN_ROWS
from evenhand.monitoring.detection.row_history import GROUP_PREFIX, RowHistory
from evenhand.monitoring.detection.streams import LOSS_ALERTS
from evenhand.monitoring.detection.suite import DetectorSuite

STALE_LABEL_SECONDS = 8 * DAY
LABEL_ALERTS: tuple[AlertName, ...] = ("AccuracyDropped", "ClassRecallLow", "GroupErrorGap")


class Present(NamedTuple):
    """What only a live monitor knows about the moment of a status."""

    time: float = np.nan
    """On the rows' own clock."""
    history_after: float | None = None
    """The rows after this time were old when they came, so they say nothing of the present."""
    blind: str = ""
    """Why nothing can be known of the present, if that is so."""


class Evidence(NamedTuple):
    """Whether one test has enough rows, and whether they are recent."""

    alert: AlertName
    scope: Scope
    enough: bool
    stale: bool


def current_alerts(suite: DetectorSuite, present: Present) -> list[Alert]:
    """The alerts that are on: the gravest first, and those for all traffic before a group's."""
    newer = {
        id(tracker): explanation
        for detector in (suite.overall, suite.by_group)
        for (name, stream), tracker in detector.trackers.items()
        if tracker.alert and name in LOSS_ALERTS
        if (explanation := detector.present(tracker, stream))
    }
    on = [
        tracker.reworded(newer[id(tracker)]) if id(tracker) in newer else tracker.alert
        for tracker in suite.trackers()
        if tracker.alert and _is_current(tracker, suite, present)
    ]
    if any(a.alert in ("PredictionCollapse", "AccuracyDropped") and not a.attribute for a in on):
        on = [alert for alert in on if alert.alert != "OutputDrift"]
    if present.blind:
        blind = Alert(
            alert="MonitoringIncomplete",
            severity=SEVERITIES["MonitoringIncomplete"],
            row=suite.now.row,
            message=present.blind,
        )
        on = [blind, *(a for a in on if (a.alert, a.attribute) != (blind.alert, None))]
    order = list(SEVERITIES)
    return sorted(on, key=lambda a: (order.index(a.alert), a.attribute is not None, a.row))


def _is_current(tracker: AlertTracker, suite: DetectorSuite, present: Present) -> bool:
    if tracker.name in LABEL_ALERTS:
        return not _labels_are_stale(suite, present)
    return not tracker.began_after(present.history_after)


def _labels_are_stale(suite: DetectorSuite, present: Present) -> bool:
    newest = suite.labels.columns["time"][-1].item() if len(suite.labels) else np.nan
    return bool(present.time > newest + STALE_LABEL_SECONDS)


def alert_states(
    suite: DetectorSuite, groups: GroupRegistry, alerts: list[Alert], present: Present
) -> list[AlertState]:
    """An alert that is on stays on through a silence, since nothing has shown it to be mended."""
    states: dict[tuple[AlertName, Scope], State] = {
        (name, scope): "insufficient" if not enough else "stale" if stale else "ok"
        for name, scope, enough, stale in (
            *_prediction_evidence(suite, groups, present),
            *_label_evidence(suite, groups, present),
        )
    }
    states |= {(alert.alert, (alert.attribute, alert.group)): "firing" for alert in alerts}
    return [
        AlertState(alert=name, attribute=attribute, group=group, state=state)
        for (name, (attribute, group)), state in states.items()
    ]


def _prediction_evidence(
    suite: DetectorSuite, groups: GroupRegistry, present: Present
) -> Iterator[Evidence]:
    overall, by_group, size = suite.overall, suite.by_group, len(suite.context.reference.classes)
    newest = overall.sums.newest(ONLY_STREAM)[0, 1]
    stale = bool(present.time > newest + STALE_SECONDS or present.history_after is not None)
    answered = bool(overall.sums.totals(ONLY_STREAM)[0, :size].sum() >= MIN_ROWS)
    latest = overall.sums.over(
        np.maximum(overall.sums.counts - ESTIMATE_ROWS, 0), overall.sums.counts
    )
    judged = answered and suite.context.label_shift.can_judge(latest)[0]
    yield Evidence("PredictionCollapse", EVERYONE, answered, stale)
    yield Evidence("InputsUnusable", EVERYONE, overall.sums.counts[0] >= MIN_ROWS, stale)
    yield Evidence("ModelDegraded", EVERYONE, judged, stale)
    yield Evidence("ClassMixDrift", EVERYONE, answered, stale)
    yield Evidence("OutputDrift", EVERYONE, judged, stale)
    yield Evidence("MonitoringIncomplete", EVERYONE, suite.now.row > 0, stale)

    streams = np.array(list(by_group.scopes), np.int64)
    enough = by_group.sums.totals(streams)[:, :size].sum(axis=1) >= MIN_ROWS
    compared = enough & by_group.change.comparable(*by_group.comparison_spans(streams))
    missed = (by_group.cadence.missed(suite.now) | stale).tolist()
    for at, (stream, scope) in enumerate(by_group.scopes.items()):
        yield Evidence("PredictionCollapse", scope, enough[at], missed[stream])
        yield Evidence("GroupDrift", scope, compared[at], missed[stream])
        if by_group.is_source[stream]:
            rows = by_group.sums.counts[stream]
            yield Evidence("InputsUnusable", scope, rows >= MIN_ROWS, missed[stream])
    yield Evidence("GroupDrift", EVERYONE, bool(compared.any()), stale)
    if suite.selection.favourable:
        history = suite.selection.history
        yield from _comparison_evidence("SelectionRateGap", history, suite, groups, stale=stale)


def _label_evidence(
    suite: DetectorSuite, groups: GroupRegistry, present: Present
) -> Iterator[Evidence]:
    labels, stale = suite.labels, _labels_are_stale(suite, present)
    enough = suite.accuracy.has_baseline and len(labels) >= MIN_ROWS
    yield Evidence("AccuracyDropped", EVERYONE, enough, stale)
    yield Evidence("ClassRecallLow", EVERYONE, enough, stale)
    yield from _comparison_evidence("GroupErrorGap", labels, suite, groups, stale=stale)


def _comparison_evidence(
    alert: AlertName,
    history: RowHistory,
    suite: DetectorSuite,
    groups: GroupRegistry,
    *,
    stale: bool,
) -> Iterator[Evidence]:
    compared, columns = False, history.latest_columns()
    with_rows = set(suite.by_group.scopes.values())
    for attribute, names in groups.values.items():
        codes = columns.get(GROUP_PREFIX + attribute, np.zeros(0, np.int32))
        counts = np.bincount(codes.astype(np.intp), minlength=len(names)).tolist()
        if alert == "SelectionRateGap":  # it leaves out the rows that name no group
            names, counts = names[1:], counts[1:]
        total = sum(counts)
        for group, own in zip(names, counts, strict=True):
            enough = min(own, total - own) >= MIN_ROWS
            compared |= enough
            if own or (attribute, group) in with_rows:
                yield Evidence(alert, (attribute, group), enough, stale)
    yield Evidence(alert, EVERYONE, compared, stale)
