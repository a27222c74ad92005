"""What an audit finds, as JSON and as text."""

from pydantic import BaseModel, Field

from evenhand.core.text_table import text_table
from evenhand.training.data.dataset import Kind


class SplitCounts(BaseModel):
    """What one split holds: its items by class and by group, its subjects and brightness."""

    items: int
    classes: dict[str, int]
    imbalance: float | None = Field(
        description="Largest class over smallest; null if one is empty."
    )
    groups: dict[str, dict[str, dict[str, int]]] = Field(
        description="Items by attribute, group and class."
    )
    subjects: int | None
    shared_subjects: int | None = Field(description="Those that are in train too.")
    brightness: float | None = Field(description="Mean grey level, from 0 to 255.")

    def sizes(self, attribute: str) -> dict[str, int]:
        return {group: sum(counts.values()) for group, counts in self.groups[attribute].items()}


class LeakCounts(BaseModel):
    """How many held-out items have an exact duplicate in train, and how many more a near one."""

    exact: int
    near: int


class LeakedItem(BaseModel):
    """A held-out item with a duplicate in train."""

    path: str
    split: str
    source: str = Field(description="The closest item in train.")
    exact: bool


class UnreadableItem(BaseModel):
    """An item that the service would refuse, and why."""

    path: str
    reason: str


class Audit(BaseModel):
    """The result of `evenhand audit`."""

    data: str
    kind: Kind
    items: int
    splits_given: bool = Field(description="If not, the splits are those that `train` would make.")
    splits: dict[str, SplitCounts]
    leaked: dict[str, LeakCounts]
    leaked_by_subject: dict[str, int] = Field(
        description="By split, the further items whose subject is in train."
    )
    test_in_validation: int = Field(description="Further test items, leaked by validation alone.")
    redundant: int = Field(description="Copies beyond the first of each item.")
    near_duplicates: int = Field(description="Items beyond the first that are alike, not the same.")
    conflicting: int = Field(description="Sets of exact duplicates with more than one label.")
    blank: int
    unreadable: int
    findings: list[str]
    notes: list[str]
    leaked_items: list[LeakedItem]
    conflicting_items: list[list[str]]
    blank_items: list[str]
    unreadable_items: list[UnreadableItem]

    def __str__(self) -> str:
        splits = self.splits.values()
        rows = [
            [name, *(f"{split.classes[name]:,}" for split in splits)]
            for name in next(iter(splits)).classes
        ]
        made = "" if self.splits_given else ", split as `train` would"
        return "\n".join(
            [
                f"{self.data}: {self.items:,} {self.kind} items{made}",
                "",
                text_table(
                    ["class", *self.splits], *rows, ["all", *(f"{s.items:,}" for s in splits)]
                ),
                "",
                *(f"- {finding}" for finding in self.findings or ["Nothing is amiss."]),
                *self.notes,
            ]
        )
