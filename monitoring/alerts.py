"""The alerts' public names, and the shapes in which they leave the monitor."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

AlertName = Literal[
    "PredictionCollapse",
    "ModelDegraded",
    "GroupErrorGap",
    "AccuracyDropped",
    "ClassRecallLow",
    "InputsUnusable",
    "ClassMixDrift",
]
Severity = Literal["critical", "warning", "info"]
Cause = Literal["population", "model", "unknown"]
State = Literal["ok", "firing", "insufficient", "stale"]

SEVERITIES: dict[AlertName, Severity] = {
    "PredictionCollapse": "critical",
    "ModelDegraded": "warning",
    "GroupErrorGap": "warning",
    "AccuracyDropped": "warning",
    "ClassRecallLow": "warning",
    "InputsUnusable": "warning",
    "ClassMixDrift": "info",
}
"""Every alert, the gravest first."""


class Alert(BaseModel):
    """An alert that is on. `attribute`, `group` and `class` are null where it concerns all."""

    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True)

    alert: AlertName
    severity: Severity
    row: int = Field(description="The row, counted from 1, at which it turned on.")
    time: float | None = Field(None, description="When it turned on, in seconds since the epoch.")
    attribute: str | None = None
    group: str | None = None
    class_: str | None = Field(None, alias="class")
    cause: Cause = "unknown"
    message: str


class AlertState(BaseModel):
    """Where one alert stands, for all traffic or for one group."""

    model_config = ConfigDict(frozen=True)

    alert: AlertName
    attribute: str | None = None
    group: str | None = None
    state: State
