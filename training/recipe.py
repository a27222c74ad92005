"""The hyperparameters of a fit. A model's manifest keeps them, with the defaults filled in."""

import math
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from evenhand.core.errors import BadInput, describe_invalid
from evenhand.service.inputs.kinds import ImageInput, InputSpec

BalanceMethod = Literal["none", "trim", "oversample", "weights", "logit"]
Optimiser = Literal["adamw", "muon"]

MIN_STEPS = 1500
MAX_EPOCHS = 200
MIN_BATCH = 16


class TrainingSchedule(BaseModel):
    """The optimiser's settings and the length of a fit. Each net has its own defaults."""

    model_config = ConfigDict(frozen=True)

    optimiser: Optimiser = "adamw"
    epochs: int = 30
    batch_size: int = 128
    learning_rate: float = 3e-3
    weight_decay: float = 0.1
    smoothing: float = 0.1


class Recipe(BaseModel):
    """The options of one fit. `None` leaves a choice to the net's schedule, or to the data.

    The `repr` goes into a checkpoint's run digest, and the fields into fitted.json. To rename the
    class, or to rename, add or reorder a field, stops stored work folders from resuming.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    net: str | None = None
    balance: BalanceMethod = "logit"
    balance_strength: float = Field(1.0, ge=0, le=1)
    seed: int = Field(0, ge=0, lt=2**31)

    optimiser: Optimiser | None = None
    epochs: int | None = Field(None, ge=1)
    batch_size: int | None = Field(None, ge=2, le=65_536)
    learning_rate: float | None = Field(None, gt=0)
    weight_decay: float | None = Field(None, ge=0)
    smoothing: float | None = Field(None, ge=0, lt=1)

    size: int | None = Field(None, ge=16, le=1024)
    colour: bool | None = None
    equalise: bool = False
    faces: bool | None = None

    augment: float = Field(1.0, ge=0, le=3)
    lighting: bool = True
    mirror: bool | None = None
    mixup: float = Field(0.0, ge=0, le=1)
    teachers: tuple[str, ...] = ()
    votes: str | None = None
    start_from: str | None = None

    debias: str | None = None
    debias_strength: float = Field(1.0, ge=0)

    @classmethod
    def of(cls, **options: Any) -> Self:
        """From a command's options, where one that was not given is `None`."""
        try:
            return cls(**{name: value for name, value in options.items() if value is not None})
        except ValidationError as error:
            raise BadInput(f"bad option: {describe_invalid(error)}") from None

    def resolved(self, net: str, schedule: TrainingSchedule, spec: InputSpec) -> Self:
        """A copy with every choice filled in. Only faces are known to be safe to mirror."""
        found: dict[str, Any] = {"net": net, **schedule.model_dump()}
        if isinstance(spec, ImageInput):
            found |= {"size": spec.height, "colour": spec.channels == 3, "faces": spec.faces}
            found["mirror"] = spec.faces if self.mirror is None else self.mirror
        return self.model_copy(update=found)

    def schedule(self, default: TrainingSchedule, *, rows: int) -> TrainingSchedule:
        """For `rows` items an epoch. A small set gets smaller batches and more epochs."""
        batch_size = self.batch_size or min(default.batch_size, max(MIN_BATCH, rows // 256 * 8))
        min_epochs = min(MAX_EPOCHS, math.ceil(MIN_STEPS * batch_size / rows))
        given = self.model_dump(include=set(TrainingSchedule.model_fields), exclude_none=True)
        fitting = {"batch_size": batch_size, "epochs": max(default.epochs, min_epochs)}
        return default.model_copy(update=fitting | given)
