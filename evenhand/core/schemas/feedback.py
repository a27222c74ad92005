"""The bodies of `/feedback`."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from evenhand.core.schemas.base import Answer
from evenhand.core.schemas.failures import Refusal
from evenhand.core.schemas.fields import Groups, Key, LabelName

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


class FeedbackResult(Answer):
    accepted: int
    pending: int = Field(description="Kept until their predictions arrive.")
    expired: int = Field(description="Their predictions have left the ledger.")
    unknown: int = Field(description="Their ids were not given out here.")
    invalid: int = Field(description="Malformed, or with a label that is no class.")
    refusals: list[Refusal] = Field(description="One for each expired, unknown or invalid.")

    def __str__(self) -> str:
        counts = self.model_dump(include=set(FeedbackResult.model_fields) - {"refusals"})
        lines = [", ".join(f"{count:,} {outcome}" for outcome, count in counts.items())]
        lines += [f"  row {one.row}: {one.message}" for one in self.refusals[:20]]
        if len(self.refusals) > 20:
            lines.append(f"  and {len(self.refusals) - 20:,} more, which --json lists")
        return "\n".join(lines)
