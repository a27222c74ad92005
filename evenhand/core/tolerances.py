"""How large a difference must be to deserve an alert, and which groups are watched."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

Share = Annotated[float, Field(gt=0, lt=1)]


class Tolerances(BaseModel):
    """Shares are fractions: 0.05 is five points. No amount of traffic alerts on less."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    group_gap: Share = Field(0.05, description="How far a group may trail the rest.")
    accuracy_drop: Share = Field(0.05, description="How far accuracy may fall.")
    recall_drop: Share = Field(0.10, description="How far a class's recall may fall.")
    class_mix: Share = Field(0.05, description="The share of predictions that may change class.")
    crowding: Share = Field(0.15, description="The extra share that the top classes may take.")
    stereotype: Share = Field(
        0.25, description="The share that a reference's top classes may take beyond its labels'."
    )
    takeover: Share = Field(0.90, description="One class past this share is a collapse.")
    unusable_rise: Share = Field(0.05, description="How far unusable inputs may rise.")
    misfit: float = Field(
        0.005, gt=0, description="The divergence, in nats a row, that no class mix need explain."
    )
    rows_per_false_alarm: float = Field(
        1e9, ge=1e3, description="The least mean run of healthy rows between a test's false alarms."
    )
    subject_seconds: float = Field(
        30.0,
        gt=0,
        description="A subject is one witness for ten such spans, and then one in each.",
    )
    max_attributes: int = Field(8, ge=0, description="Undeclared group attributes that are kept.")
    max_groups: int = Field(32, ge=1, description="Undeclared values kept for each attribute.")
    groups: dict[str, list[str]] = Field(
        {}, description="Attributes and values that always have a place, whatever else arrives."
    )
    intersections: list[Annotated[list[str], Field(min_length=2, max_length=4)]] = Field(
        [], description='Attributes to cross, as in `[["sex", "age"]]`.'
    )
