"""How large a difference must be to deserve an alert, and which groups are watched."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

Share = Annotated[float, Field(gt=0, lt=1)]


class Tolerances(BaseModel):
    """The `alerts` settings. A share is a fraction, so 0.05 is five percentage points.

    A difference within its tolerance raises no alert, however much traffic there is.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    group_gap: Share = Field(0.05, description="How far a group may trail the rest.")
    error_ratio: float = Field(
        2.0, gt=1, description="How many times the rest's errors a group may have, however few."
    )
    impact_ratio: Share = Field(
        0.8, description="A group's least selection rate, as a share of the most favoured group's."
    )
    accuracy_drop: Share = Field(0.05, description="How far accuracy may fall.")
    recall_drop: Share = Field(0.10, description="How far a class's recall may fall.")
    class_mix: Share = Field(0.05, description="The share of predictions that may change class.")
    crowding: Share = Field(
        0.15, description="How far the share of the commonest classes may rise."
    )
    stereotype: Share = Field(
        0.25,
        description="How far the top classes' share of predictions may exceed that of labels.",
    )
    takeover: Share = Field(0.90, description="One class past this share is a collapse.")
    unusable_rise: Share = Field(0.05, description="How far unusable inputs may rise.")
    unwatched: Share = Field(0.10, description="The share of rows that may go unwatched.")
    misfit: float = Field(
        0.005,
        gt=0,
        description="The KL divergence, in nats, that may remain after fitting the class mix.",
    )
    rows_per_false_alarm: float = Field(
        1e9,
        ge=1e3,
        description="A test's least mean number of healthy rows between false alarms.",
    )
    subject_seconds: float = Field(
        30.0,
        gt=0,
        description="A subject counts once in its first ten such spans (five minutes by default),"
        " and then once in each span.",
    )
    max_attributes: int = Field(8, ge=0, description="Undeclared attributes that are watched.")
    max_groups: int = Field(1_024, ge=1, description="Undeclared groups watched in each attribute.")
    groups: dict[str, list[str]] = Field(
        {}, description="Attributes and groups that are always watched, whatever else arrives."
    )
    intersections: list[Annotated[list[str], Field(min_length=2, max_length=4)]] = Field(
        [], description='Attributes to cross, as in `[["sex", "age"]]`.'
    )
