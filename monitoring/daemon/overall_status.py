"""Combines the statuses of all model versions into one."""

from collections.abc import Sequence

from evenhand.core.schemas.alerts import SEVERITIES, State
from evenhand.core.schemas.status import ModelStatus, Status, VersionAlert

_SEVERITY_RANK = {name: place for place, name in enumerate(SEVERITIES)}


def as_replaced(status: ModelStatus) -> ModelStatus:
    """A replaced version's status: its figures stay, for comparison, but it cannot alert."""
    states = [state.model_copy(update={"state": "stale"}) for state in status.states]
    verdict = "Another version has replaced this one; these are its last figures."
    return status.model_copy(
        update={"state": "stale", "verdict": verdict, "alerts": [], "states": states}
    )


def overall_status(
    models: Sequence[ModelStatus], *, updated: float, lag_seconds: float, horizon_seconds: float
) -> Status:
    """The verdict is that of the version with the most severe alert.

    Without an alert, it is that of the first version with evidence.
    """
    alerts = [
        VersionAlert(**dict(alert), model=model.model, version=model.version)
        for model in models
        for alert in model.alerts
    ]
    state: State = "insufficient"
    verdict = "No model version has been seen yet."
    if leading := min(models, key=_rank, default=None):
        alone = sum(model.state != "stale" for model in models) < 2
        prefix = "" if alone else f"{leading.model}:{leading.version}: "
        state, verdict = leading.state, prefix + leading.verdict
    return Status(
        state=state,
        verdict=verdict,
        alerts=sorted(alerts, key=lambda alert: _SEVERITY_RANK[alert.alert]),
        models=list(models),
        updated=updated,
        lag_seconds=lag_seconds,
        horizon_seconds=horizon_seconds,
    )


def _rank(model: ModelStatus) -> tuple[int, bool, bool]:
    severity = min(
        (_SEVERITY_RANK[alert.alert] for alert in model.alerts), default=len(_SEVERITY_RANK)
    )
    return severity, model.state == "stale", not model.predictions
