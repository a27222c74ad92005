"""The bodies of `/events`."""

from pydantic import BaseModel, ConfigDict, Field

from evenhand.core.schemas.base import Answer
from evenhand.core.schemas.failures import Refusal
from evenhand.core.schemas.fields import Key, Name


class Event(BaseModel):
    """One prediction made elsewhere, with `score_<class>` for every class or else `predicted`.

    Groups are further fields, called `group_<attribute>`.
    """

    model_config = ConfigDict(extra="allow")

    predicted: str | None = None
    label: str | None = None
    subject: Key | None = None
    time: str | float | None = None
    id: Key | None = Field(None, description="Feedback can name it, and a repeat counts once.")
    input_id: Key | None = None
    model: Name | None = None
    version: Name | None = None


class EventsResult(Answer):
    accepted: int
    refused: int
    refusals: list[Refusal]
