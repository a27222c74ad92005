"""The bodies of `/feedback`, `/events` and `/reference`."""

import re
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    TypeAdapter,
    model_validator,
)

from monitoring.errors import BadInput

MOST_GROUPS = 16
NAME_CHARACTERS = 128
"""An attribute, a group, a model or a version."""
KEY_CHARACTERS = 1024
"""A subject, an id or an input id."""


def _pairs(groups: Any) -> Any:
    """`site=lobby,sex=female`, the form of the `X-Groups` header, as a mapping."""
    if not isinstance(groups, str):
        return groups
    pairs: dict[str, str] = {}
    for pair in filter(str.strip, groups.split(",")):
        attribute, equals, group = (part.strip() for part in pair.partition("="))
        if not equals:
            raise ValueError("write groups as attribute=group, with commas between")
        if pairs.setdefault(attribute, group) != group:
            raise ValueError("one attribute is given two groups")
    return pairs


def _spelled_out(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else value


Attribute = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=NAME_CHARACTERS)
]
Group = Annotated[
    Annotated[str, StringConstraints(max_length=NAME_CHARACTERS)] | None,
    BeforeValidator(_spelled_out, json_schema_input_type=str | float | bool | None),
]
Groups = Annotated[dict[Attribute, Group], Field(max_length=MOST_GROUPS), BeforeValidator(_pairs)]
Name = Annotated[str, StringConstraints(max_length=NAME_CHARACTERS)]
Key = Annotated[str, StringConstraints(max_length=KEY_CHARACTERS)]
LabelName = Annotated[Key, BeforeValidator(_spelled_out, json_schema_input_type=str | float | bool)]
Kind = Literal["sample", "report"]


class Feedback(BaseModel):
    """The truth about one prediction, which is named by `id` or else by `input_id`."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: Key | None = None
    input_id: Key | None = None
    label: LabelName = Field(
        description="A class of the model, or a name that was merged into one."
    )
    groups: Groups | None = Field(None, description="Laid over those of the prediction.")
    kind: Kind = Field(
        "sample",
        description="A `sample` was chosen without regard to correctness and enters the rates."
        " A `report` is a complaint: it is counted and exported, but enters no rate.",
    )

    @model_validator(mode="after")
    def names_a_prediction(self) -> Self:
        if not (self.id or self.input_id):
            raise ValueError("give the prediction's id or its input_id")
        return self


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


class Refusal(BaseModel):
    row: int = Field(description="The place in the list, or the row of the table, from 1.")
    code: str
    message: str


class FeedbackResult(BaseModel):
    accepted: int = 0
    pending: int = Field(0, description="Kept until their predictions arrive.")
    expired: int = Field(0, description="Their predictions have left the ledger.")
    unknown: int = Field(0, description="Their ids were not given out here.")
    invalid: int = Field(0, description="Malformed, or with a label that is no class.")
    refusals: list[Refusal] = Field([], description="One for each expired, unknown or invalid.")

    def __str__(self) -> str:
        counts = self.model_dump(exclude={"refusals"})
        lines = [", ".join(f"{count:,} {outcome}" for outcome, count in counts.items())]
        lines += [f"  row {one.row}: {one.message}" for one in self.refusals[:20]]
        if len(self.refusals) > 20:
            lines.append(f"  and {len(self.refusals) - 20:,} more, which --json lists")
        return "\n".join(lines)


class EventsResult(BaseModel):
    accepted: int
    refused: int
    refusals: list[Refusal]


class RevertRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    model: Key | None = Field(None, description="`NAME:VERSION`; else the version in use.")


class AdoptRequest(RevertRequest):
    since: Name = Field("1h", description="A time, or how long ago: `90s`, `30m`, `2h` or `1d`.")
    until: Name | None = Field(None, description="The same; else now.")
    force: bool = Field(False, description="Adopt the span even if it is collapsed or short.")

    def span(self, now: float) -> tuple[float, float]:
        since, until = _moment(self.since, now), _moment(self.until or "0s", now)
        if since >= until:
            raise BadInput(f"the span starts at {clock(since)} UTC, which is not before its end")
        return since, until


class Reference(BaseModel):
    """What one version's traffic is compared with."""

    model: str
    version: str
    source: Literal["model", "adopted"]
    rows: int
    labels: int
    shares: dict[str, float] = Field(description="Of the predictions, by class.")
    since: float | None = Field(None, description="An adopted span's start, in epoch seconds.")
    until: float | None = None

    def __str__(self) -> str:
        origin = "the reference that came with the model"
        if self.since is not None and self.until is not None:
            origin = f"live traffic from {clock(self.since)} to {clock(self.until)} UTC"
        lines = [f"{self.model}:{self.version} is compared with {origin}"]
        lines.append(f"  {self.rows:,} rows, {self.labels:,} of them labelled")
        lines += [f"  {share:6.1%}  {name}" for name, share in self.shares.items()]
        if not self.labels:
            lines.append("  Without labels, the cause of a change in class mix is unknown.")
        return "\n".join(lines)


class References(BaseModel):
    references: list[Reference] = Field(description="The version in use comes first.")

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.references)) or "No model version has been seen yet."


def clock(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}"


def _moment(text: str, now: float) -> float:
    """A time with no zone is in UTC."""
    if ago := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhd])", text.strip().lower()):
        seconds = now - float(ago[1]) * {"s": 1, "m": 60, "h": 3600, "d": 86_400}[ago[2]]
    else:
        try:
            moment = TypeAdapter(datetime).validate_python(text.strip())
            seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        except ValueError:
            raise BadInput(
                f"{text!r} is neither a time, such as 2027-02-01T13:30:00Z, nor an age, such as 30m"
            ) from None
    return min(max(seconds, 0.0), now)
