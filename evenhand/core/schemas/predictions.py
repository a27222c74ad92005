"""The bodies of the prediction routes, as they are validated and as OpenAPI shows them."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from evenhand.core.schemas.base import Answer
from evenhand.core.schemas.failures import Failure
from evenhand.core.schemas.fields import Groups, Key

MAX_BATCH_ITEMS = 256


class InputMetadata(BaseModel):
    """What the caller knows about an input."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    groups: Groups | None = Field(None, description="The input's group under each attribute.")
    subject: Key | None = Field(None, description="The person, speaker or video that it is from.")
    input_id: Key | None = Field(None, description="The caller's own key, for feedback.")


class FileUpload(InputMetadata):
    data: str = Field(description="The file as base64, with or without a `data:` prefix.")


class TextUpload(InputMetadata):
    text: str


class BatchUpload(InputMetadata):
    items: list[Any] = Field(
        min_length=1,
        description="Each is an object as for `/predict`, or just its `data` or `text`.",
        json_schema_extra={"maxItems": MAX_BATCH_ITEMS},
    )


class Prediction(Answer):
    id: str = Field(description="Names this prediction in `/feedback`.")
    label: str
    confidence: float = Field(description="The calibrated probability of `label`.")
    scores: dict[str, float]
    model: str = Field(description="The model's name and version, as `name:version`.")
    usable: bool = Field(description="False if the input was blank, so that the label is a guess.")
    recorded: bool = Field(description="False if the ledger could not take it: it has no feedback.")


class BatchPredictions(Answer):
    predictions: list[Prediction | Failure]


class Box(Answer):
    """In pixels of the upright photo, from its top left corner."""

    x: int
    y: int
    width: int
    height: int


class FacePrediction(Prediction):
    box: Box


class FacePredictions(Answer):
    faces: list[FacePrediction]


class ModelSummary(Answer):
    name: str
    version: str
    classes: list[str]
    input: dict[str, Any] = Field(description="Its `kind` (image, speech or text), and its shape.")
    protected: bool = Field(description="Whether predictions need the token.")
