"""What `evaluate` gives, as JSON and as text."""

import json
from typing import Self

from pydantic import BaseModel, Field

from evenhand.core.metrics import Figures, Performance, Rate
from evenhand.core.metrics.sentences import describe_groups, describe_outcomes
from evenhand.core.text_table import percent, text_table
from evenhand.training.audit.result import LeakCounts


class ScoreSummary(BaseModel):
    """A model's accuracy, balanced accuracy and recall by class, on one set of items."""

    rows: int
    accuracy: float
    balanced_accuracy: float
    recall: dict[str, float] = Field(description="Of the classes that have any items.")

    @classmethod
    def of(cls, figures: Performance) -> Self:
        assert figures.accuracy and figures.balanced_accuracy is not None
        return cls(
            rows=figures.labels,
            accuracy=figures.accuracy.estimate,
            balanced_accuracy=figures.balanced_accuracy,
            recall={name: c.recall.estimate for name, c in figures.classes.items() if c.recall},
        )

    @property
    def worst_class(self) -> str:
        return min(self.recall, key=self.recall.__getitem__)

    def cells(self) -> list[str]:
        worst = f"{self.recall[self.worst_class]:.1%} ({self.worst_class})"
        return [f"{self.rows:,}", percent(self.accuracy), percent(self.balanced_accuracy), worst]


class ConfidenceBin(BaseModel):
    """One bin of a reliability diagram: the predictions in one tenth of the confidence scale."""

    confidence: float
    accuracy: Rate


class CalibrationFigures(BaseModel):
    """How well confidence matches accuracy: expected calibration error, log loss and bins."""

    expected_error: float = Field(description="Mean distance of confidence from accuracy.")
    log_loss: float
    bands: list[ConfidenceBin]
    confidence: dict[str, float] = Field(
        description="Its mean by predicted class: compare precision."
    )


class DropoutUncertainty(BaseModel):
    """A network's uncertainty under Monte Carlo dropout. Entropy and disagreement are in nats."""

    rows: int
    passes: int
    accuracy: float = Field(description="Of the passes' mean.")
    entropy_when_right: float | None
    entropy_when_wrong: float | None
    disagreement: float = Field(description="Mutual information of the prediction and the pass.")
    accuracy_of_surer_half: float


class SuggestedMerge(BaseModel):
    """Two classes that the model confuses in both directions."""

    classes: tuple[str, str]
    confusion: float = Field(description="0 if they are never confused, 0.5 if by a coin's toss.")


class Evaluation(BaseModel):
    """The result of `evenhand evaluate`."""

    model: str
    data: str
    split: str
    rows: int
    refused: int = Field(description="Items that the service would refuse, which are not scored.")
    accuracy: float
    balanced_accuracy: float
    recall: dict[str, float]
    leaked: LeakCounts
    leak_free: ScoreSummary | None = Field(description="Without the leaked items, if any are left.")
    figures: Figures
    calibration: CalibrationFigures
    suggested_merges: list[SuggestedMerge]
    uncertainty: DropoutUncertainty | None = None
    conditions: dict[str, ScoreSummary] = Field({}, description="Under dark, glare and blur.")
    baselines: dict[str, ScoreSummary] = {}
    notes: list[str]

    @property
    def scores(self) -> dict[str, ScoreSummary]:
        """Every row of the headline table."""
        rows = {"as served": ScoreSummary.of(self.figures)}
        if self.leak_free and self.leak_free.rows < self.rows:
            rows["without leaked items"] = self.leak_free
        return rows | self.conditions | self.baselines

    @property
    def merge_file(self) -> str:
        """The suggested merges, as `--merge` takes them."""
        merges = {" or ".join(merge.classes): merge.classes for merge in self.suggested_merges}
        return json.dumps(merges, ensure_ascii=False)

    def __str__(self) -> str:
        figures = self.figures
        parts = [
            f"{self.model} on {self.data}, split {self.split}",
            text_table(
                ["", "items", "accuracy", "balanced", "worst recall"],
                *([name, *scores.cells()] for name, scores in self.scores.items()),
            ),
            text_table(
                ["class", "items", "recall", "precision", "confidence"],
                *(
                    [
                        name,
                        f"{c.recall.rows if c.recall else 0:,}",
                        *map(_with_interval, rates),
                        percent(self.calibration.confidence.get(name)),
                    ]
                    for name, c in figures.classes.items()
                    for rates in [(c.recall, c.precision)]
                ),
            ),
        ]
        for attribute, compared in figures.attributes.items():
            rows = (
                [name, f"{g.labels:,}", _with_interval(g.accuracy), percent(g.balanced_accuracy)]
                for name, g in sorted(compared.groups.items())
            )
            parts.append(text_table([attribute, "items", "accuracy", "balanced"], *rows))
        if sentences := "\n".join(describe_outcomes(figures) + describe_groups(figures)):
            parts.append(sentences)
        if unsure := self.uncertainty:
            parts.append(
                f"Monte Carlo dropout, {unsure.passes} passes over {unsure.rows:,} items: "
                f"{unsure.accuracy:.1%} right, and {unsure.accuracy_of_surer_half:.1%} of the half "
                "that it is surest of."
            )
        if self.suggested_merges:
            parts.append(f"These are often taken for each other; --merge takes {self.merge_file}")
        return "\n\n".join([*parts, *self.notes])


def _with_interval(rate: Rate | None) -> str:
    if rate is None:
        return "–"
    return f"{rate.estimate:.1%} ({100 * rate.lower:.1f}–{100 * rate.upper:.1f})"
