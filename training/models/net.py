"""What the registry knows of a network architecture."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from evenhand.training.recipe import Recipe, TrainingSchedule

Builder = Callable[[tuple[int, ...], int], Any]
"""From the input's shape and the number of classes to a `keras.Model`."""
Augment = Callable[[Any, Recipe, Any], Any]
"""From a float32 batch, the recipe and a `keras.random.SeedGenerator` to an augmented batch."""


@dataclass(frozen=True, slots=True)
class Net:
    """A network architecture, with the augmentation, schedule and input that suit it."""

    build: Builder
    augment: Augment | None = None
    schedule: TrainingSchedule = field(default_factory=TrainingSchedule)
    size: int | None = None
    """The side of the pictures that it was designed for; `None` follows the data."""
    colour: bool | None = None
