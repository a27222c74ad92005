"""What the server answers. Fields that a newer server adds are kept as attributes."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field


class Answer(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="allow", validate_by_name=True, serialize_by_alias=True
    )


class Prediction(Answer):
    id: str
    label: str
    confidence: float
    scores: dict[str, float]
    model: str
    usable: bool
    recorded: bool


class Cause(Answer):
    code: str
    message: str


class Failure(Answer):
    """Stands in a batch for an item that was refused."""

    error: Cause


class BatchPredictions(Answer):
    predictions: list[Prediction | Failure]


class Box(Answer):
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
    input: dict[str, Any]
    protected: bool


class Refusal(Cause):
    row: int


class FeedbackResult(Answer):
    accepted: int
    pending: int
    expired: int
    unknown: int
    invalid: int
    refusals: list[Refusal]


class EventsResult(Answer):
    accepted: int
    refused: int
    refusals: list[Refusal]


class Reference(Answer):
    model: str
    version: str
    source: str
    rows: int
    labels: int
    shares: dict[str, float]
    since: float | None
    until: float | None


class References(Answer):
    references: list[Reference]


class Alert(Answer):
    alert: str
    severity: str
    row: int
    time: float | None
    attribute: str | None
    group: str | None
    class_: str | None = Field(alias="class")
    cause: str
    message: str


class VersionAlert(Alert):
    model: str
    version: str


class Rate(Answer):
    estimate: float
    lower: float
    upper: float
    rows: int


class ClassFigures(Answer):
    share: Rate | None
    recall: Rate | None
    false_positive_rate: Rate | None
    precision: Rate | None


class Performance(Answer):
    predictions: int
    labels: int
    label_coverage: float | None
    accuracy: Rate | None
    error: Rate | None
    balanced_accuracy: float | None
    worst_class: str | None
    worst_recall: Rate | None
    classes: dict[str, ClassFigures]


class Gap(Answer):
    difference: float
    at_least: float
    figure: str
    class_name: str | None
    highest: str
    lowest: str


class AttributeFigures(Answer):
    groups: dict[str, Performance]
    error_gap: Gap | None
    demographic_parity_gap: Gap | None
    equalized_odds_gap: Gap | None


class Figures(Performance):
    confusion: dict[str, dict[str, int]]
    attributes: dict[str, AttributeFigures]


class ModelStatus(Answer):
    model: str
    version: str
    state: str
    verdict: str
    alerts: list[Alert]
    classes: list[str]
    predictions: int
    labels: int
    estimated_accuracy: float | None
    figures: Figures


class Status(Answer):
    state: str
    verdict: str
    alerts: list[VersionAlert]
    models: list[ModelStatus]
    updated: float | None
