"""The figures as they appear in JSON. One that has no rows behind it is None, never zero."""

from typing import Annotated, Literal, Self

from pydantic import Field

from evenhand.core.schemas.base import Answer, OpenEnum

GapFigure = Literal["error", "share", "recall", "false_positive_rate", "false_negative_rate"]
DEFAULT_THRESHOLD = 0.5
FIGURE_WORDS = {
    "error": "error rate",
    "share": "share",
    "recall": "recall",
    "false_positive_rate": "false-positive rate",
    "false_negative_rate": "false-negative rate",
}


class Rate(Answer):
    """A share of `rows`, with its 95% interval."""

    estimate: float
    lower: float
    upper: float
    rows: int


class Ratio(Answer):
    """One rate over another, with the bounds that their intervals give."""

    estimate: float
    lower: float
    upper: float


class OutcomeSummary(Answer):
    """How the figures read a model's classes."""

    positive: str | None = Field(None, description="Of two classes.")
    threshold: float | None = Field(None, description="The score from which that class is chosen.")
    threshold_is_default: bool = Field(False, description="None was set, so it is 0.5.")
    favourable: str | None = Field(None, description="Without one, impact ratios are not judged.")
    selected: str | None = Field(
        None,
        description="The class of the selection rates: the favourable one, else the positive one,"
        " else the rarer of two.",
    )

    def at_default_threshold(self, decided: bool) -> Self:
        """Given whether 0.5 has decided any rows. A threshold that was set stays."""
        if self.threshold is not None and not self.threshold_is_default:
            return self
        threshold = DEFAULT_THRESHOLD if decided else None
        return self.model_copy(update={"threshold": threshold, "threshold_is_default": decided})

    def __str__(self) -> str:
        chosen = f"The positive class, {self.positive}, is" if self.positive else "A class is"
        if self.threshold_is_default:
            return (
                f"{chosen} taken to be chosen from a score of 0.5. If the model uses another"
                " threshold, give --threshold."
            )
        if self.threshold is not None:
            return f"{chosen} chosen from a score of {self.threshold:g}."
        return f"The positive class is {self.positive}." if self.positive else ""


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
    selection_rate: Rate | None = Field(None, description="The share of `outcomes.selected`.")
    impact_ratio: Ratio | None = Field(
        None, description="A group's selection rate over the most favoured group's."
    )
    false_positive_rate: Rate | None = Field(None, description="If there is a positive class.")
    false_negative_rate: Rate | None = None


class ProvedGap(Answer):
    """The difference between two groups that has the highest lower bound."""

    difference: float
    at_least: float = Field(description="A lower bound that allows for every comparison made.")
    figure: Annotated[GapFigure, OpenEnum()]
    class_name: str | None = Field(description="Null where the figure's name says enough.")
    highest: str
    lowest: str
    highest_rate: Rate
    lowest_rate: Rate

    def __str__(self) -> str:
        figure = FIGURE_WORDS.get(self.figure, self.figure)
        figure += f" of {self.class_name}" * (self.class_name is not None)
        return (
            f"the {figure} is {self.highest_rate.estimate:.1%} for {self.highest} and"
            f" {self.lowest_rate.estimate:.1%} for {self.lowest}, a gap of at least"
            f" {100 * self.at_least:.1f} points"
        )


class Gap(Answer):
    """The widest difference in one figure between two groups of an attribute."""

    difference: float
    at_least: float = Field(description="A lower bound on the widest gap: `best_proved`'s, or 0.")
    figure: Annotated[GapFigure, OpenEnum()]
    class_name: str | None
    highest: str
    lowest: str
    best_proved: ProvedGap | None = Field(None, description="Null if all may be chance.")


class AttributeFigures(Answer):
    groups: dict[str, Performance]
    error_gap: Gap | None
    demographic_parity_gap: Gap | None
    equalized_odds_gap: Gap | None
    most_favoured: str | None = Field(None, description="The group that impact ratios are over.")
    least_favoured: str | None = Field(None, description="By the upper bound of its impact ratio.")

    @property
    def headline(self) -> ProvedGap | None:
        """The best-proved gap in any kind of error."""
        gaps = self.error_gap, self.equalized_odds_gap
        proved = [gap.best_proved for gap in gaps if gap and gap.best_proved]
        return max(proved, key=lambda gap: gap.at_least, default=None)


class Figures(Performance):
    """All the rows together, and then by attribute and group."""

    intervals: Annotated[Literal["fixed", "anytime"], OpenEnum()] = Field(
        description="`anytime` intervals allow for being looked at after every row."
    )
    confusion: dict[str, dict[str, int]] = Field(
        description="Rows by true class and then predicted class, without the zeros."
    )
    attributes: dict[str, AttributeFigures]
    outcomes: OutcomeSummary = OutcomeSummary()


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
