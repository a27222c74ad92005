"""Reads a `DetectorSuite` for the status: each alert's state, causes, and estimated accuracy."""

from collections.abc import Iterable, Iterator

import numpy as np

from evenhand.core.groups import GroupRegistry
from evenhand.core.schemas.alerts import SEVERITIES, Alert, AlertCause, AlertName, AlertState, State
from evenhand.monitoring.detection.label_history import GROUP_PREFIX
from evenhand.monitoring.detection.mixture import fit_mixture
from evenhand.monitoring.detection.suite import DetectorSuite

MIN_ROWS = 100
"""Each side of a comparison needs this many rows or labels, after `SubjectSampler` thins them."""
STALE_SECONDS = 15 * 60
STALE_LABEL_SECONDS = 8 * 86_400
ESTIMATE_ROWS = 2_048
MAX_ESTIMATE_VARIANCE = 1 / 40
"""An estimate needs an effective sample size of 40 among the reference's labels."""
MODEL_FAULT_ALERTS = ("PredictionCollapse", "ModelDegraded", "AccuracyDropped", "ClassRecallLow")
CAUSE_SENTENCES: dict[AlertCause, str] = {
    "population": "That is consistent with a changed crowd.",
    "model": "Other alerts show that the inputs or the model changed, not just the crowd.",
    "unknown": "It is not known whether the crowd or the model changed.",
}


def with_cause(alert: Alert, others: Iterable[Alert], suite: DetectorSuite) -> Alert:
    """The alert with its final cause: other alerts overrule a drift's cause of `population`."""
    if alert.alert != "ClassMixDrift":
        return alert
    at_fault = suite.context.reference.has_labels and any(map(_shows_model_fault, others))
    cause = "model" if at_fault else alert.cause
    return alert.model_copy(
        update={"cause": cause, "message": f"{alert.message} {CAUSE_SENTENCES[cause]}"}
    )


def _shows_model_fault(alert: Alert) -> bool:
    return alert.alert in MODEL_FAULT_ALERTS and alert.cause == "model" and not alert.attribute


def active_alerts(suite: DetectorSuite) -> list[Alert]:
    """The alerts that are on: the gravest first, and those for all traffic before a group's."""
    on = list(suite.alerts())
    on.sort(key=lambda a: (list(SEVERITIES).index(a.alert), a.attribute is not None, a.row))
    return [with_cause(alert, on, suite) for alert in on]


def alert_states(
    suite: DetectorSuite, groups: GroupRegistry, now: float | None
) -> list[AlertState]:
    firing = {(a.alert, a.attribute, a.group) for a in active_alerts(suite)}
    found = []
    for name, attribute, group, enough, expires in _coverage(suite, groups):
        state: State = "ok" if enough else "insufficient"
        if (name, attribute, group) in firing:
            state = "firing"
        if now is not None and now > expires and state != "insufficient":
            state = "stale"
        found.append(AlertState(alert=name, attribute=attribute, group=group, state=state))
    return found


def _coverage(
    suite: DetectorSuite, groups: GroupRegistry
) -> Iterator[tuple[AlertName, str | None, str | None, bool, float]]:
    """Each alert, attribute and group; whether it has enough evidence; and when that goes stale."""
    context, labels = suite.context, suite.labels
    expires = suite.last_prediction_time + STALE_SECONDS
    for stream in suite.streams:
        sums = stream.sums
        answered = sums.total[: len(context.reference.classes)].sum()
        for name, tracker in stream.trackers.items():
            enough = (sums.count if name == "InputsUnusable" else answered) >= MIN_ROWS
            if name == "ModelDegraded":
                enough &= context.label_shift.can_judge(sums.latest(ESTIMATE_ROWS))
            yield name, tracker.attribute, tracker.group, bool(enough), expires

    newest = labels.columns["time"][-1].item() if len(labels) else np.nan
    expires = newest + STALE_LABEL_SECONDS
    enough = context.reference.has_labels and len(labels) >= MIN_ROWS
    yield "AccuracyDropped", None, None, enough, expires
    yield "ClassRecallLow", None, None, enough, expires
    compared, columns = False, labels.latest_columns()
    for attribute, names in groups.values.items():
        codes = columns.get(GROUP_PREFIX + attribute, np.zeros(0, np.int32))
        for group, own in zip(
            names, np.bincount(codes.astype(np.intp), minlength=len(names)).tolist(), strict=True
        ):
            enough = min(own, len(codes) - own) >= MIN_ROWS
            compared |= enough
            if (
                own
                or (attribute, group) in suite.by_group
                or (attribute, group) in suite.gaps.trackers
            ):
                yield "GroupErrorGap", attribute, group, enough, expires
    yield "GroupErrorGap", None, None, compared, expires


def estimated_accuracy(suite: DetectorSuite, alerts: Iterable[Alert]) -> float | None:
    """The reference's recalls at the class mix that fits recent predictions.

    It assumes that only the mix has changed, so it is withdrawn when a test says otherwise.
    """
    reference, sums = suite.context.reference, suite.overall.sums
    if not reference.has_labels or any(map(_shows_model_fault, alerts)):
        return None
    recovered = suite.overall.trackers["ModelDegraded"].earliest_start
    counts = sums.latest(ESTIMATE_ROWS, earliest_start=recovered)[None, : len(reference.classes)]
    if counts.sum() < MIN_ROWS:
        return None
    fit = fit_mixture(counts, reference)
    return float(fit.accuracy[0]) if fit.reference_variance[0] <= MAX_ESTIMATE_VARIANCE else None
