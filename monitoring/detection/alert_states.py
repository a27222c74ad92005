"""Where each alert stands now, and what the tests say together."""

from collections.abc import Iterable, Iterator

import numpy as np

from evenhand.core.groups import GroupRegistry
from evenhand.core.schemas.alerts import SEVERITIES, Alert, AlertCause, AlertName, AlertState, State
from evenhand.monitoring.detection.labels import GROUP, KEPT
from evenhand.monitoring.detection.mixture import fit_mixture
from evenhand.monitoring.detection.watch import Watch

MIN_ROWS = 100
"""Witnesses, or labelled ones, on each side of a comparison."""
STALE_SECONDS = 15 * 60
STALE_LABEL_SECONDS = 8 * 86_400
ESTIMATE_ROWS = 2_048
LOOSEST_ESTIMATE = 1 / 40
"""An estimate must rest on what amounts to 40 of the reference's labels."""
BLAME_THE_MODEL = ("PredictionCollapse", "ModelDegraded", "AccuracyDropped", "ClassRecallLow")
CAUSES: dict[AlertCause, str] = {
    "population": "That is consistent with a changed crowd.",
    "model": "Other alerts show that the inputs or the model changed, not just the crowd.",
    "unknown": "It is not known whether the crowd or the model changed.",
}


def with_cause(alert: Alert, others: Iterable[Alert], watch: Watch) -> Alert:
    """A drift's cause is settled last, as labels and the other tests overrule `population`."""
    if alert.alert != "ClassMixDrift":
        return alert
    blamed = watch.setup.baseline.has_labels and any(map(_blames_the_model, others))
    cause = "model" if blamed else alert.cause
    return alert.model_copy(update={"cause": cause, "message": f"{alert.message} {CAUSES[cause]}"})


def _blames_the_model(alert: Alert) -> bool:
    return alert.alert in BLAME_THE_MODEL and alert.cause == "model" and not alert.attribute


def active(watch: Watch) -> list[Alert]:
    """The gravest first, and those for all traffic before a group's."""
    on = [latch.alert for latch in watch.latches() if latch.alert]
    on.sort(key=lambda a: (list(SEVERITIES).index(a.alert), a.attribute is not None, a.row))
    return [with_cause(alert, on, watch) for alert in on]


def states(watch: Watch, groups: GroupRegistry, now: float | None) -> list[AlertState]:
    firing = {(a.alert, a.attribute, a.group) for a in active(watch)}
    found = []
    for name, attribute, group, enough, expires in _evidence(watch, groups):
        state: State = "ok" if enough else "insufficient"
        if (name, attribute, group) in firing:
            state = "firing"
        if now is not None and now > expires and state != "insufficient":
            state = "stale"
        found.append(AlertState(alert=name, attribute=attribute, group=group, state=state))
    return found


def _evidence(
    watch: Watch, groups: GroupRegistry
) -> Iterator[tuple[AlertName, str | None, str | None, bool, float]]:
    """Each alert and place, whether it has enough evidence, and when that goes stale."""
    setup, labels = watch.setup, watch.labels
    expires = watch.time + STALE_SECONDS
    for stream in (watch.whole, *watch.streams.values()):
        windows = stream.windows
        answered = windows.totals[-1, : windows.classes].sum()
        for name, latch in stream.latches.items():
            enough = (windows.count if name == "InputsUnusable" else answered) >= MIN_ROWS
            if name == "ModelDegraded":
                enough &= setup.misfit.can_judge(windows.latest(ESTIMATE_ROWS))
            yield name, latch.attribute, latch.group, bool(enough), expires

    newest = labels.columns["time"][-1].item() if len(labels) else np.nan
    expires = newest + STALE_LABEL_SECONDS
    enough = setup.baseline.has_labels and len(labels) >= MIN_ROWS
    yield "AccuracyDropped", None, None, enough, expires
    yield "ClassRecallLow", None, None, enough, expires
    compared = False
    for attribute, names in groups.values.items():
        codes = labels.columns.get(GROUP + attribute, np.zeros(0, np.int32))[-KEPT:]
        for group, own in zip(
            names, np.bincount(codes.astype(np.intp), minlength=len(names)).tolist(), strict=True
        ):
            enough = min(own, len(codes) - own) >= MIN_ROWS
            compared |= enough
            if (
                own
                or (attribute, group) in watch.streams
                or (attribute, group) in watch.gaps.latches
            ):
                yield "GroupErrorGap", attribute, group, enough, expires
    yield "GroupErrorGap", None, None, compared, expires


def estimated_accuracy(watch: Watch, alerts: Iterable[Alert]) -> float | None:
    """The reference's recalls at the class mix that fits recent predictions.

    It assumes that only the mix has changed, so it is withdrawn when a test says otherwise.
    """
    baseline, windows = watch.setup.baseline, watch.whole.windows
    if not baseline.has_labels or any(map(_blames_the_model, alerts)):
        return None
    recovered = watch.whole.latches["ModelDegraded"].floor
    counts = windows.latest(ESTIMATE_ROWS, floor=recovered)[None, : windows.classes]
    if counts.sum() < MIN_ROWS:
        return None
    fit = fit_mixture(counts, baseline)
    return float(fit.accuracy[0]) if fit.error[0] <= LOOSEST_ESTIMATE else None
