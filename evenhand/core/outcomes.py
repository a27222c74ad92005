"""What a model's classes mean: which is positive, from what score, and which is wanted."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from evenhand.core.categorical import MISSING
from evenhand.core.errors import BadInput
from evenhand.core.names import class_index, name_key
from evenhand.core.prediction_log import PredictionLog
from evenhand.core.schemas.figures import DEFAULT_THRESHOLD, OutcomeSummary

NEGATIVES = {"1": "0", "true": "false", "yes": "no", "positive": "negative"}
"""Pairs of names that say by themselves which class is the positive one."""


@dataclass(frozen=True, slots=True)
class Outcomes:
    """The settings `positive`, `threshold` and `favourable`. Each may be left out."""

    positive: str | None = None
    threshold: float | None = None
    favourable: str | None = None

    def among(self, classes: Sequence[str]) -> Self:
        """In these classes' spelling, and without what does not apply to them."""
        index = class_index(tuple(classes))
        positive, favourable = (
            None if name is None or (code := index.find(name)) == MISSING else classes[code]
            for name in (self.positive or _positive_by_name(classes), self.favourable)
        )
        positive = positive if len(classes) == 2 else None
        threshold = None if positive is None else self.threshold
        return type(self)(positive, threshold, favourable)

    def checked(self, classes: Sequence[str], owner: str) -> Self:
        """As `among`, but it refuses what does not apply. `owner` has these classes."""
        found = self.among(classes)
        listed = ", ".join([*classes[:10], *["…"] * (len(classes) > 10)])
        if (self.positive or self.threshold) and len(classes) != 2:
            raise BadInput(
                f"--positive and --threshold are for two classes, and {owner} has"
                f" {len(classes):,} ({listed})"
            )
        for option in ("positive", "favourable"):
            if (name := getattr(self, option)) and not getattr(found, option):
                raise BadInput(f"--{option} {name} is not a class of {owner} ({listed})")
        if self.threshold and not found.positive:
            raise BadInput(f"--threshold needs --positive, to say whose score it is for ({listed})")
        return found

    def decide(self, scores: NDArray[np.float32], classes: Sequence[str]) -> NDArray[np.int32]:
        """Each row's class: by the threshold, or else the one with the highest score."""
        if self.positive is None or self.threshold is None:
            return scores.argmax(axis=1).astype(np.int32)
        code = classes.index(self.positive)
        reached = scores[:, code] >= np.float32(self.threshold)
        return np.where(reached, code, 1 - code).astype(np.int32)

    def summary(self, log: PredictionLog) -> OutcomeSummary:
        """How the figures of a model read its classes. `log` has some of its predictions."""
        found, two = self.among(log.classes), len(log.classes) == 2
        selected = found.favourable or found.positive
        if two and selected is None:
            selected = log.classes[int((log.predicted == 1).sum() <= (log.predicted == 0).sum())]
        summary = OutcomeSummary(**asdict(found), selected=selected)
        return summary.at_default_threshold(follows_default_threshold(log))

    def with_positive(self, name: str | None) -> Self:
        """With this positive class, unless it has one."""
        return replace(self, positive=self.positive or name)


NO_OUTCOMES = Outcomes()


def negative_of(positive: str) -> str:
    """A name for the other class, where nothing gives it one."""
    return NEGATIVES.get(name_key(positive), f"not {positive}")


def _positive_by_name(classes: Sequence[str]) -> str | None:
    keys = set(map(name_key, classes[:3]))
    return next((name for name, other in NEGATIVES.items() if keys == {name, other}), None)


def follows_default_threshold(log: PredictionLog) -> bool:
    """Whether it has two classes, and each row has the one with the higher score."""
    if (
        len(log.classes) != 2
        or log.scores is None
        or not (answered := log.predicted != MISSING).any()
    ):
        return False
    chosen = log.scores[answered, log.predicted[answered]]
    return bool(np.isfinite(chosen).any() and not (chosen < DEFAULT_THRESHOLD - 1e-6).any())
