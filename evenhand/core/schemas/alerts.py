"""The alerts' public names, and the shapes in which they leave the monitor."""

from typing import Annotated, Literal

from pydantic import Field

from evenhand.core.schemas.base import Answer, OpenEnum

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
AlertCause = Literal["population", "model", "unknown"]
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


class Alert(Answer):
    """An alert that is on. `attribute`, `group` and `class` are null where it concerns all."""

    alert: Annotated[AlertName, OpenEnum()]
    severity: Annotated[Severity, OpenEnum()]
    row: int = Field(description="The row, counted from 1, at which it turned on.")
    time: float | None = Field(None, description="When it turned on, in seconds since the epoch.")
    attribute: str | None = None
    group: str | None = None
    class_: str | None = Field(None, alias="class")
    cause: Annotated[AlertCause, OpenEnum()] = "unknown"
    message: str


class AlertState(Answer):
    """Where one alert stands, for all traffic or for one group."""

    alert: Annotated[AlertName, OpenEnum()]
    attribute: str | None = None
    group: str | None = None
    state: Annotated[State, OpenEnum()]
