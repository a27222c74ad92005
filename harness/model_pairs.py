"""Made-up test sets with two models' predictions, whose true difference is known."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from evenhand.core.categorical import Categorical
from evenhand.core.comparison.changes import compare_models
from evenhand.core.prediction_log import PredictionLog

ITEMS = 1000
TARGET_ITEMS = 200
"""The size of the first group of the first attribute, in which a model may be made worse."""


@dataclass(frozen=True)
class Layout:
    """How a test set's classes, groups and subjects lie, and how two equal models differ on it."""

    classes: int = 7
    imbalance: float = 1.0
    """The commonest class's share over the rarest's."""
    other_groups: int = 4
    """They share the items that are not in the target group."""
    other_attributes: int = 0
    """Each has three uneven groups."""
    nesting: Literal["none", "crossed", "class", "group"] = "none"
    subjects: int = 0
    """In all if `crossed`, and else in each class or group."""
    uneven_subjects: bool = False
    accuracy: float = 0.75
    independence: float = 0.5
    """The share of items on which the models err independently; on the rest they err alike."""
    subject_effect: float = 0.0
    """The standard deviation of the difference in the models' accuracy on one subject."""
    effect_by_class: bool = False
    """Whether a subject has a different effect in each class."""
    copies: int = 1
    """How many items of a subject give one answer, as the frames of a video do."""

    def draw(
        self, random: np.random.Generator, *, loss: float = 0.0
    ) -> tuple[PredictionLog, PredictionLog]:
        """A predecessor, and a successor that is `loss` less accurate in the target group."""
        rows = ITEMS // self.copies
        shares = np.geomspace(self.imbalance, 1, self.classes)
        label = random.choice(self.classes, rows, p=shares / shares.sum())
        target = np.arange(rows) < TARGET_ITEMS // self.copies
        group = np.where(target, 0, 1 + np.arange(rows) % self.other_groups)
        subject = self._subjects(random, label, group)
        units = subject.max() + 1
        difficulty = random.uniform(-0.1, 0.1, units)[subject]
        shared = random.random(rows)
        alike = random.random(rows) >= self.independence
        columns = {"target": group} | {
            f"other{n}": random.choice(3, rows, p=[0.65, 0.3, 0.05])
            for n in range(self.other_attributes)
        }
        logs = []
        for lost in (0, loss):
            effects = random.normal(0, self.subject_effect / 2**0.5, (units, self.classes))
            effect = effects[subject, label if self.effect_by_class else 0]
            chance = np.clip(self.accuracy + difficulty + effect, 0, 1) - lost * target
            right = np.where(alike, shared, random.random(rows)) < chance
            log = PredictionLog(
                classes=tuple(map(str, range(self.classes))),
                predicted=np.where(right, label, (label + 1) % self.classes).astype(np.int32),
                label=label.astype(np.int32),
                groups={
                    name: Categorical(
                        codes.astype(np.int32), tuple(map(str, range(max(codes) + 1)))
                    )
                    for name, codes in columns.items()
                },
                subject=subject.astype(np.uint64) + 1,
            )
            logs.append(log[np.repeat(np.arange(rows), self.copies)])
        return logs[0], logs[1]

    def _subjects(self, random, label, group):
        if self.nesting == "none":
            return np.arange(len(label))
        shares = np.geomspace(20 if self.uneven_subjects else 1, 1, self.subjects)
        within = random.choice(self.subjects, len(label), p=shares / shares.sum())
        return {"crossed": 0, "class": label, "group": group}[self.nesting] * self.subjects + within


def outcome_rates(
    layout: Layout, *, runs: int, loss: float = 0.0, seed: int = 0
) -> tuple[float, float]:
    """The share of successors that are refused, and the share that are refused or doubted."""
    random = np.random.default_rng(seed)
    findings = [
        {change.finding for change in compare_models(*layout.draw(random, loss=loss))}
        for _ in range(runs)
    ]
    refused = sum("worse" in found for found in findings)
    stopped = sum(bool(found & {"worse", "inconclusive"}) for found in findings)
    return refused / runs, stopped / runs
