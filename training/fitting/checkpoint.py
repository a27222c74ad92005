"""A fit's checkpoint, the digest that says which run it belongs to, and model selection."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from evenhand.core.errors import BadInput
from evenhand.service.model.artefact import DAMAGED_ARRAYS
from evenhand.training.backend import Device, keras
from evenhand.training.data import Examples
from evenhand.training.fitting.fit_record import FORMAT
from evenhand.training.models.user_nets import file_source, module_source
from evenhand.training.recipe import Recipe

CHECKPOINT_FILE = "checkpoint.npz"

Weights = list[NDArray[Any]]


@dataclass(slots=True)
class Checkpoint:
    """How far a fit has come: its history, its best weights so far, and the state to resume."""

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
        # A checkpoint that holds no digest of a builder's module is matched on the rest.
        if written > FORMAT or its_run not in (run, run.rpartition("-")[2]):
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

    def add_round(self, row: dict[str, float], network: Any) -> None:
        """Record a round's figures, and the network's weights if they are the best so far."""
        self.history.append({name: round(value, 5) for name, value in row.items()})
        if best_round(self.history) == len(self.history) - 1:
            self.best_weights = network.get_weights()

    def save(self, variables: Sequence[Any]) -> None:
        """Writes atomically, so that a kill at any moment leaves one to resume from."""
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
    train: Examples,
    validation: Examples,
    recipe: Recipe,
    device: Device,
    *,
    teachers: Sequence[Any] = (),
    votes: NDArray[np.float32] | None = None,
    initial_weights: Sequence[NDArray[Any]] = (),
) -> str:
    """A digest of everything that decides a fit's course.

    Of the device it holds only the precision, so that another GPU may resume the fit. For
    `--net MODULE:FUNCTION`, a digest that also covers the module comes first, before a `-`.
    """
    digest = hashlib.sha256(f"{recipe!r} {keras.backend.backend()} {device.policy}".encode())
    digest.update(file_source(recipe.net))
    arrays = [train.arrays, train.labels, validation.arrays, validation.labels]
    arrays += [column.codes for column in train.groups.values()] if recipe.debias else []
    arrays += [weights for teacher in teachers for weights in teacher.get_weights()]
    arrays += [] if votes is None else [votes]
    for array in (*arrays, *initial_weights):
        digest.update(np.ascontiguousarray(array).data)
    run = digest.hexdigest()
    if source := module_source(recipe.net):
        digest.update(source)
        return f"{digest.hexdigest()}-{run}"
    return run


def best_round(history: Sequence[dict[str, float]]) -> int:
    return int(np.argmax([row["val_balanced_accuracy"] for row in history]))


def select_round(history: Sequence[dict[str, float]]) -> int:
    """The round whose weights to keep: the last, unless an earlier one is better beyond noise.

    The highest of many noisy scores is mostly luck. Keeping it would give a worse model, and a
    reference that promises more than live traffic can keep.
    """
    lead = (
        history[best_round(history)]["val_balanced_accuracy"] - history[-1]["val_balanced_accuracy"]
    )
    return best_round(history) if lead > history[-1]["val_noise"] else len(history) - 1
