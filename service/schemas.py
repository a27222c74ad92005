"""The bodies of the prediction routes, as they are validated and as OpenAPI shows them."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from monitoring.messages import Groups, Key
from service import limits
from service.inputs.kinds import InputSpec


class About(BaseModel):
    """What the caller knows about an input."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    groups: Groups | None = Field(None, description="The input's group under each attribute.")
    subject: Key | None = Field(None, description="The person, speaker or video that it is from.")
    input_id: Key | None = Field(None, description="The caller's own key, for feedback.")


class FileUpload(About):
    data: str = Field(description="The file as base64, with or without a `data:` prefix.")


class TextUpload(About):
    text: str


class BatchUpload(About):
    items: list[Any] = Field(
        min_length=1,
        description="Each is an object as for `/predict`, or just its `data` or `text`.",
        json_schema_extra={"maxItems": limits.BATCH_ITEMS},
    )


class Prediction(BaseModel):
    id: str = Field(description="Names this prediction in `/feedback`.")
    label: str
    confidence: float = Field(description="The calibrated probability of `label`.")
    scores: dict[str, float]
    model: str = Field(description="The model's name and version, as `name:version`.")
    usable: bool = Field(description="False if the input was blank, so that the label is a guess.")
    recorded: bool = Field(description="False if the ledger could not take it: it has no feedback.")


class Cause(BaseModel):
    code: str
    message: str


class Failure(BaseModel):
    error: Cause


class BatchPredictions(BaseModel):
    predictions: list[Prediction | Failure]


class Box(BaseModel):
    """In pixels of the upright photo, from its top left corner."""

    x: int
    y: int
    width: int
    height: int


class FacePrediction(Prediction):
    box: Box


class FacePredictions(BaseModel):
    faces: list[FacePrediction]


class ModelSummary(BaseModel):
    name: str
    version: str
    classes: tuple[str, ...]
    input: InputSpec
    protected: bool = Field(description="Whether predictions need the token.")
