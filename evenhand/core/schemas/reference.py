"""The bodies of `/reference`, `/reference/adopt` and `/reference/revert`."""

import re
from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from evenhand.core.errors import BadInput
from evenhand.core.schemas.base import Answer, OpenEnum
from evenhand.core.schemas.fields import Key, Name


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
            raise BadInput(
                f"the span starts at {format_time(since)} UTC, which is not before its end"
            )
        return since, until


class Reference(Answer):
    """What one version's traffic is compared with."""

    model: str
    version: str
    source: Annotated[Literal["model", "adopted"], OpenEnum()]
    rows: int
    labels: int
    shares: dict[str, float] = Field(description="Of the predictions, by class.")
    since: float | None = Field(None, description="An adopted span's start, in epoch seconds.")
    until: float | None = None

    def __str__(self) -> str:
        origin = "the reference that came with the model"
        if self.since is not None and self.until is not None:
            origin = f"live traffic from {format_time(self.since)} to {format_time(self.until)} UTC"
        lines = [f"{self.model}:{self.version} is compared with {origin}"]
        lines.append(f"  {self.rows:,} rows, {self.labels:,} of them labelled")
        lines += [f"  {share:6.1%}  {name}" for name, share in self.shares.items()]
        if not self.labels:
            lines.append("  Without labels, the cause of a change in class mix is unknown.")
        return "\n".join(lines)


class References(Answer):
    references: list[Reference] = Field(description="The version in use comes first.")

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.references)) or "No model version has been seen yet."


def format_time(seconds: float) -> str:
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
