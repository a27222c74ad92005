"""How far a fit has come, which weights are best so far, and a file to resume from."""

import json
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from monitoring.errors import BadInput
from service.artefact import FORMAT

CHECKPOINT_FILE = "checkpoint.npz"

Weights = list[NDArray[Any]]


@dataclass(slots=True)
class Checkpoint:
    run: str
    """A digest of the data and the recipe. Only the same run may resume."""
    history: list[dict[str, float]] = field(default_factory=list)
    best_weights: Weights = field(default_factory=list)
    state: Weights = field(default_factory=list)
    """The network's, the optimiser's and the random generators' variables."""

    @classmethod
    def resume(cls, folder: Path | None, run: str) -> Self:
        if folder is None or not (file := folder / CHECKPOINT_FILE).exists():
            return cls(run)
        try:
            with np.load(file) as saved:
                head, *arrays = (saved[name] for name in saved.files)
            written, its_run, history, split = json.loads(head.item())
        except (OSError, ValueError, EOFError, zipfile.BadZipFile):
            raise BadInput(f"{file} is damaged: delete it to start again") from None
        if (written, its_run) != (FORMAT, run):
            raise BadInput(
                f"{file} is from other data, other options or another Evenhand: "
                "delete it, or choose another --work folder"
            )
        return cls(run, history, arrays[:split], arrays[split:])

    def save(self, folder: Path) -> None:
        """Whole or not at all, so that a kill at any moment leaves one to resume from."""
        head = json.dumps([FORMAT, self.run, self.history, len(self.best_weights)])
        unfinished = folder / f"unfinished-{CHECKPOINT_FILE}"
        np.savez(unfinished, head, *self.best_weights, *self.state)
        unfinished.replace(folder / CHECKPOINT_FILE)


def best(history: Sequence[dict[str, float]]) -> int:
    return int(np.argmax([row["val_balanced_accuracy"] for row in history]))


def to_keep(history: Sequence[dict[str, float]]) -> int:
    """The last row, unless an earlier one's balanced accuracy is higher beyond noise.

    The highest of many noisy scores is mostly luck. Keeping it would give a worse model, and a
    reference that promises more than live traffic can keep.
    """
    lead = history[best(history)]["val_balanced_accuracy"] - history[-1]["val_balanced_accuracy"]
    return best(history) if lead > history[-1]["val_noise"] else len(history) - 1
