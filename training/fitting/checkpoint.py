"""How far a fit has come, which weights are best so far, and a file to resume from."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from evenhand.core.errors import BadInput
from evenhand.service.model.artefact import DAMAGED_ARRAYS, FORMAT
from evenhand.training.backend import Device, keras
from evenhand.training.data import Examples
from evenhand.training.fitting.distillation import Guidance
from evenhand.training.recipe import Recipe

CHECKPOINT_FILE = "checkpoint.npz"

Weights = list[NDArray[Any]]


@dataclass(slots=True)
class Checkpoint:
    run: str
    """A digest of the data and the recipe. Only the same run may resume."""
    file: Path | None = None
    history: list[dict[str, float]] = field(default_factory=list)
    best_weights: Weights = field(default_factory=list)
    state: Weights = field(default_factory=list)
    """The network's, the optimiser's and the random generators' variables."""

    @classmethod
    def resume(cls, folder: Path | None, run: str) -> Self:
        file = folder / CHECKPOINT_FILE if folder else None
        if file is None or not file.exists():
            return cls(run, file)
        try:
            with np.load(file) as saved:
                head, *arrays = (saved[name] for name in saved.files)
            written, its_run, history, split = json.loads(head.item())
        except DAMAGED_ARRAYS:
            raise BadInput(f"{file} is damaged: delete it to start again") from None
        if (written, its_run) != (FORMAT, run):
            raise BadInput(
                f"{file} is from other data, other options or another Evenhand: "
                "delete it, or choose another --work folder"
            )
        return cls(run, file, history, arrays[:split], arrays[split:])

    def restore(self, variables: Sequence[Any]) -> None:
        if [tuple(one.shape) for one in variables] != [value.shape for value in self.state]:
            raise BadInput(f"the net has changed since {self.file} was written: delete it")
        for variable, value in zip(variables, self.state, strict=True):
            variable.assign(value)

    def save(self, variables: Sequence[Any]) -> None:
        """Whole or not at all, so that a kill at any moment leaves one to resume from."""
        if self.file is None:
            return
        head = json.dumps([FORMAT, self.run, self.history, len(self.best_weights)])
        unfinished = self.file.with_stem("unfinished")
        try:
            np.savez(unfinished, head, *self.best_weights, *(one.numpy() for one in variables))
            unfinished.replace(self.file)
        except OSError as error:
            raise BadInput(f"cannot write {self.file}: {error.strerror}") from None


def run_digest(
    train: Examples, validation: Examples, recipe: Recipe, device: Device, guidance: Guidance
) -> str:
    """Of all that decides a fit's course. Another card of the same precision may take it up."""
    digest = hashlib.sha256(f"{recipe!r} {keras.backend.backend()} {device.policy}".encode())
    builder = Path((recipe.net or "").rpartition(":")[0])
    digest.update(builder.read_bytes() if builder.is_file() else b"")
    groups = [column.codes for column in train.groups.values()] if recipe.debias else []
    arrays = train.arrays, train.labels, validation.arrays, validation.labels, *groups
    for array in (*arrays, *guidance.arrays()):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def best(history: Sequence[dict[str, float]]) -> int:
    return int(np.argmax([row["val_balanced_accuracy"] for row in history]))


def to_keep(history: Sequence[dict[str, float]]) -> int:
    """The last row, unless an earlier one's balanced accuracy is higher beyond noise.

    The highest of many noisy scores is mostly luck. Keeping it would give a worse model, and a
    reference that promises more than live traffic can keep.
    """
    lead = history[best(history)]["val_balanced_accuracy"] - history[-1]["val_balanced_accuracy"]
    return best(history) if lead > history[-1]["val_noise"] else len(history) - 1
