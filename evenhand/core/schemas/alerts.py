"""The alerts' public names, and the shapes in which they leave the monitor."""

from typing import Annotated, Literal

from pydantic import Field

from evenhand.core.schemas.base import Answer, OpenEnum

AlertName = Literal[
    "PredictionCollapse",
    "ModelDegraded",
    "GroupDrift",
    "GroupErrorGap",
    "SelectionRateGap",
    "AccuracyDropped",
    "ClassRecallLow",
    "InputsUnusable",
    "MonitoringIncomplete",
    "OutputDrift",
    "ClassMixDrift",
]
Severity = Literal["critical", "warning", "info"]
AlertCause = Literal["population", "inputs", "model", "unknown"]
State = Literal["ok", "firing", "insufficient", "stale"]

SEVERITIES: dict[AlertName, Severity] = {
    "PredictionCollapse": "critical",
    "ModelDegraded": "warning",
    "GroupDrift": "warning",
    "GroupErrorGap": "warning",
    "SelectionRateGap": "warning",
    "AccuracyDropped": "warning",
    "ClassRecallLow": "warning",
    "InputsUnusable": "warning",
    "MonitoringIncomplete": "warning",
    "OutputDrift": "info",
    "ClassMixDrift": "info",
}
"""Every alert, the gravest first."""


class Loss(Answer):
    """The accuracy that a change of the outputs has cost, estimated without labels."""

    estimate: float
    lower: float
    upper: float

    def __str__(self) -> str:
        estimate, lower, upper = (round(100 * x) for x in (self.estimate, self.lower, self.upper))
        return f"about {estimate} point{'s' * (estimate != 1)} of accuracy ({lower} to {upper})"


class Alert(Answer):
    """An alert that is on. `attribute`, `group` and `class` are null where it concerns all."""

    alert: Annotated[AlertName, OpenEnum()]
    severity: Annotated[Severity, OpenEnum()]
    row: int = Field(description="The row, counted from 1, at which it turned on.")
    time: float | None = Field(None, description="When it turned on, in seconds since the epoch.")
    onset_row: int | None = Field(None, description="The first row of the evidence that raised it.")
    onset_time: float | None = None
    attribute: str | None = None
    group: str | None = None
    class_: str | None = Field(None, alias="class")
    cause: Annotated[AlertCause, OpenEnum()] = "unknown"
    estimated_loss: Loss | None = Field(None, description="For a change of the outputs.")
    message: str


class AlertState(Answer):
    """Where one alert stands, for all traffic or for one group."""

    alert: Annotated[AlertName, OpenEnum()]
    attribute: str | None = None
    group: str | None = None
    state: Annotated[State, OpenEnum()]
