"""A model's artefact: one folder with everything that serving, monitoring and retraining need."""

import json
import zipfile
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from evenhand.core.errors import BadInput, describe_invalid
from evenhand.core.outcomes import NO_OUTCOMES, Outcomes
from evenhand.core.prediction_log import PredictionLog, from_arrays, to_arrays
from evenhand.service.inputs.kinds import InputSpec

FORMAT = 2

MANIFEST_FILE = "manifest.json"
NETWORK_FILE = "network.keras"
ENGINE_FILE = "engine.tflite"
REFERENCE_FILE = "reference.npz"

DAMAGED_ARRAYS = OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error
"""What reading a damaged `.npz` file raises."""

Precision = Literal["int8", "float32"]


class _Record(BaseModel):
    """A frozen part of the manifest."""

    model_config = ConfigDict(frozen=True)


class Calibration(_Record):
    """The served scores are `softmax(logits × scales / temperature + biases)`, of centred logits.

    Format 1 has the temperature alone.
    """

    temperature: float = Field(1.0, gt=0)
    scales: tuple[float, ...] = ()
    biases: tuple[float, ...] = ()


class Provenance(_Record):
    """The data that a model was made from."""

    name: str
    counts: dict[str, dict[str, int]] = {}
    """By split, then class."""
    leaked: int = 0
    """Validation items with a duplicate in train, which calibration and the reference leave out."""
    groups: tuple[str, ...] = ()
    subject: str | None = None
    """The column that named each item's subject."""


class Manifest(_Record):
    """The description of a model, which its artefact stores as `manifest.json`."""

    format: int = FORMAT
    name: str
    version: str = ""
    """Given by the store."""
    about: str = ""
    """The maker's words for the model's card: its purpose, and the terms of its data."""
    classes: tuple[str, ...] = Field(min_length=2)
    aliases: dict[str, str] = {}
    """The class that each merged fine name belongs to."""
    input: InputSpec
    precision: Precision = "float32"
    precision_reason: str = ""
    calibration: Calibration = Calibration()
    data: Provenance
    recipe: dict[str, Any] = {}
    """The options of `train` or `import`, with every default filled in."""
    device: str = ""
    """Where the weights were fitted: hardware, Keras backend and precision."""
    history: tuple[dict[str, float], ...] = ()
    """A row for each validation: `epoch`, `loss`, `val_loss`, `val_balanced_accuracy`…"""

    @property
    def tag(self) -> str:
        return f"{self.name}:{self.version}"

    def save(self, folder: Path) -> None:
        (folder / MANIFEST_FILE).write_text(self.model_dump_json(indent=1) + "\n", "utf-8")


@dataclass(frozen=True, slots=True)
class Artefact:
    """A model's folder and its parsed manifest."""

    folder: Path
    manifest: Manifest
    outcomes: Outcomes = NO_OUTCOMES
    """How it is to be served, which is not stored."""

    @classmethod
    def open(cls, folder: Path) -> Self:
        try:
            fields = json.loads((folder / MANIFEST_FILE).read_bytes())
            written = int(fields["format"])
        except (OSError, ValueError, LookupError, TypeError):
            raise BadInput(f"{folder} does not hold a model made by Evenhand") from None
        if written > FORMAT:
            raise BadInput(
                f"the model in {folder} has format {written}, and this Evenhand reads up to "
                f"{FORMAT}: upgrade Evenhand"
            )
        try:
            return cls(folder, Manifest.model_validate(fields))
        except ValidationError as error:
            raise BadInput(
                f"the manifest in {folder} is damaged: {describe_invalid(error)}"
            ) from None

    def with_outcomes(self, outcomes: Outcomes) -> Self:
        return replace(self, outcomes=outcomes.checked(self.manifest.classes, self.manifest.tag))

    @property
    def engine_file(self) -> Path:
        return self.folder / ENGINE_FILE

    @property
    def network_file(self) -> Path:
        return self.folder / NETWORK_FILE

    def reference(self) -> PredictionLog:
        """The served engine's scores on held-out data, with labels, groups and subjects."""
        try:
            with np.load(self.folder / REFERENCE_FILE) as arrays:
                log = from_arrays(arrays)
        except DAMAGED_ARRAYS:
            raise BadInput(f"the reference of {self.manifest.tag} is missing or damaged") from None
        if self.outcomes.threshold is None or log.scores is None:
            return log
        return replace(log, predicted=self.outcomes.decide(log.scores, log.classes))

    def save_reference(self, log: PredictionLog) -> None:
        np.savez_compressed(self.folder / REFERENCE_FILE, allow_pickle=False, **to_arrays(log))
