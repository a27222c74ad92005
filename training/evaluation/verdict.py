"""The gate's verdict, kept with the model version that it is about."""

import os
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import (
    AliasChoices,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    computed_field,
    model_validator,
)

from evenhand.core.comparison.changes import Change, Finding
from evenhand.core.errors import BadInput, describe_invalid
from evenhand.core.text_table import percent, text_table
from evenhand.service.model.artefact import Artefact
from evenhand.service.model.store import BUNDLED_FOLDER

FORMAT = 1
MARGIN_LEGEND = (
    "A loss of more points than the margin refuses. It is wide where a rebalance explains a loss,"
    " and – where no loss would refuse."
)
VERDICT_FILE = "verdict.json"
MAX_TABLE_ROWS = 40
"""A longer table is cut to the whole set's figures and those that count against the model."""

Outcome = Literal["passed", "refused", "inconclusive"]


class GateComparison(BaseModel):
    """One metric of a model beside its predecessor's, and the fall that chance explains."""

    model_config = ConfigDict(serialize_by_alias=True)

    figure: str
    value: float
    against: float
    noise: float | None = Field(None, description="A larger fall refuses; null if none does.")
    worst: str | None = Field(None, description="The class or group that does worst.")
    rows: int | None = None
    class_name: str | None = Field(
        None, validation_alias=AliasChoices("class", "class_name"), serialization_alias="class"
    )
    attribute: str | None = None
    group: str | None = None
    finding: Finding | None = Field(None, description="Null for a figure that decides nothing.")
    items_needed: int | None = Field(None, description="The size of set that would settle a doubt.")

    @classmethod
    def of(cls, change: Change) -> Self:
        group = f"{change.attribute}={change.name}"
        figures = {
            "class": f"recall of {change.name}",
            "group": f"accuracy for {group}",
            "class in group": f"recall of {change.within_class} for {group}",
        }
        return cls(
            figure=figures.get(change.kind, change.kind),
            value=change.after,
            against=change.before,
            noise=change.margin,
            rows=change.rows,
            class_name=change.name if change.kind == "class" else change.within_class,
            attribute=change.attribute,
            group=change.name if change.attribute else None,
            finding=change.finding,
            items_needed=change.items_needed,
        )

    @computed_field  # type: ignore[prop-decorator]
    @property
    def behind(self) -> bool:
        return self.noise is not None and self.against - self.value > self.noise

    def cells(self) -> list[str]:
        return [
            self.figure,
            "–" if self.rows is None else f"{self.rows:,}",
            percent(self.value),
            percent(self.against),
            f"{100 * (self.value - self.against):+.1f}",
            "–" if self.noise is None else f"{100 * self.noise:.1f}",
            self.finding or "",
        ]


class GateVerdict(BaseModel):
    """The result of `evenhand gate`: whether a model may be released, and why not."""

    format: int = Field(FORMAT, le=FORMAT)
    model: str
    against: str | None
    data: str
    split: str
    rows: int
    time: datetime
    passed: bool
    outcome: Outcome
    reasons: list[str]
    items_needed: int | None = Field(None, description="If inconclusive, the set that settles it.")
    threshold: float | None = Field(None, description="If one was set for the positive class.")
    accuracy: float
    balanced_accuracy: float
    recall: dict[str, float]
    comparisons: list[GateComparison]
    notes: list[str]

    @model_validator(mode="before")
    @classmethod
    def _with_outcome(cls, fields: Any) -> Any:
        """A stored verdict may have `passed` alone."""
        if not isinstance(fields, dict):
            return fields
        return {"outcome": "passed" if fields.get("passed") else "refused"} | fields

    def __str__(self) -> str:
        parts = [
            f"{self.model} on {self.rows:,} items of {self.data}, split {self.split}: accuracy "
            f"{self.accuracy:.1%}, balanced {self.balanced_accuracy:.1%}, "
            f"worst recall {min(self.recall.values()):.1%}",
            *self.notes,
        ]
        if self.against:
            header = ["", "items", "this model", self.against, "change", "margin", "finding"]
            rows = self.comparisons
            if len(rows) > MAX_TABLE_ROWS:
                rows = [
                    r for r in rows if r.behind or r.items_needed or not (r.class_name or r.group)
                ]
            parts.append("\n" + text_table(header, *(row.cells() for row in rows)))
            if hidden := len(self.comparisons) - len(rows):
                parts.append(f"--json lists {hidden:,} more classes and groups.")
            parts.append(MARGIN_LEGEND)
        parts.append(f"\n{self.outcome.capitalize()}.")
        return "\n".join([*parts, *(f"- {reason}" for reason in self.reasons)])


def save_verdict(artefact: Artefact, verdict: GateVerdict) -> None:
    """The latest verdict replaces any before it."""
    file = _file(artefact)
    draft = file.with_suffix(f".{os.getpid()}")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(verdict.model_dump_json(indent=1) + "\n", "utf-8")
        draft.replace(file)
    except OSError as error:
        raise BadInput(f"the verdict cannot be kept in {file.parent}: {error.strerror}") from None


def load_verdict(artefact: Artefact) -> GateVerdict | None:
    """None for a model that has not been through the gate."""
    file = _file(artefact)
    try:
        return GateVerdict.model_validate_json(file.read_bytes())
    except FileNotFoundError:
        return None
    except ValidationError as error:
        raise BadInput(
            f"{file} is damaged or from a newer Evenhand ({describe_invalid(error)}): "
            "run `gate` again"
        ) from None


def _file(artefact: Artefact) -> Path:
    if artefact.folder != BUNDLED_FOLDER:
        return artefact.folder / VERDICT_FILE
    # The installed package is not ours to write in.
    home = Path(os.environ.get("BENTOML_HOME", "~/bentoml")).expanduser()
    return home / "evenhand" / artefact.manifest.name / artefact.manifest.version / VERDICT_FILE
