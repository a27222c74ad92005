"""The figures as they appear in JSON. One that has no rows behind it is None, never zero."""

from typing import Annotated, Literal

from pydantic import Field

from evenhand.core.schemas.base import Answer, OpenEnum

GapFigure = Literal["error", "share", "recall", "false_positive_rate"]


class Rate(Answer):
    """A share of `rows`, with its 95% interval."""

    estimate: float
    lower: float
    upper: float
    rows: int


class ClassFigures(Answer):
    """One class against all the others."""

    share: Rate | None = Field(description="Of the predictions, those of this class.")
    recall: Rate | None
    false_positive_rate: Rate | None
    precision: Rate | None
    f1: float | None


class Performance(Answer):
    """How the model did on some rows: all of them, or one group's."""

    predictions: int
    labels: int
    label_coverage: float | None = Field(description="Labels for each prediction, at most 1.")
    label_warning: str | None = Field(description="Why the labels may be biased or mismatched.")
    unusable: Rate | None = Field(description="Of the inputs, those blank, faceless or refused.")
    accuracy: Rate | None
    error: Rate | None
    balanced_accuracy: float | None = Field(description="Mean recall of the labelled classes.")
    worst_class: str | None
    worst_recall: Rate | None
    classes: dict[str, ClassFigures] = Field(description="Those predicted or labelled here.")


class Gap(Answer):
    """The widest difference in one figure between two groups of an attribute."""

    difference: float
    at_least: float = Field(description="A lower bound that allows for picking the widest.")
    figure: Annotated[GapFigure, OpenEnum()]
    class_name: str | None
    highest: str
    lowest: str


class AttributeFigures(Answer):
    groups: dict[str, Performance]
    error_gap: Gap | None
    demographic_parity_gap: Gap | None
    equalized_odds_gap: Gap | None


class Figures(Performance):
    """All the rows together, and then by attribute and group."""

    intervals: Annotated[Literal["fixed", "anytime"], OpenEnum()] = Field(
        description="`anytime` intervals allow for being looked at after every row."
    )
    confusion: dict[str, dict[str, int]] = Field(
        description="Rows by true class and then predicted class, without the zeros."
    )
    attributes: dict[str, AttributeFigures]


class MixPoint(Answer):
    """The class mix of one stretch of traffic."""

    start: float = Field(description="Seconds since the epoch; a row count if there is no time.")
    end: float
    predictions: int
    shares: dict[str, float] = Field(description="By class, without the zeros.")


class ReferenceFigures(Answer):
    rows: int
    shares: dict[str, float] = Field(description="Of the predictions, for every class.")
    accuracy: float | None
    balanced_accuracy: float | None
    recall: dict[str, float]


class Traffic(Answer):
    """One model version's recent traffic, beside its reference."""

    classes: list[str]
    predictions: int = Field(description="Since the version was first seen.")
    labels: int = Field(description="Since the version was first seen; complaints are left out.")
    last_prediction: float | None = Field(description="Seconds since the epoch.")
    figures: Figures = Field(description="Of the latest predictions and the latest labels.")
    labelled_from: float | None = Field(description="When the oldest of those was predicted.")
    labelled_to: float | None = Field(description="When the newest of those was predicted.")
    history: list[MixPoint]
    reference: ReferenceFigures
