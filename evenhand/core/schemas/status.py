"""The body of `/status`."""

from typing import Annotated

from pydantic import Field

from evenhand.core.schemas.alerts import Alert, AlertState, State
from evenhand.core.schemas.base import Answer, OpenEnum
from evenhand.core.schemas.figures import Traffic


class VersionAlert(Alert):
    model: str = ""
    version: str = ""


class ModelStatus(Traffic):
    model: str = ""
    version: str = ""
    state: Annotated[State, OpenEnum()]
    verdict: str = Field(description="The state in a sentence.")
    alerts: list[Alert] = Field(description="Those that are on.")
    states: list[AlertState]
    estimated_accuracy: float | None = Field(
        None, description="Without labels; withdrawn while its assumptions do not hold."
    )


class Status(Answer):
    state: Annotated[State, OpenEnum()]
    verdict: str = Field(description="The state of all versions in a sentence.")
    alerts: list[VersionAlert] = Field(description="Those that are on, for any version.")
    models: list[ModelStatus] = Field(description="The version in use comes first.")
    updated: float | None = Field(None, description="When the monitor last wrote this.")
    lag_seconds: float | None = Field(None, description="Age of the oldest unread event.")
    horizon_seconds: float | None = Field(None, description="Ids this old can still be labelled.")
