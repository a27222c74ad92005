"""From a Keras network to the artefact that is served: engine, calibration and reference."""

import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from evenhand.core.errors import BadInput
from evenhand.core.metrics import figures
from evenhand.core.prediction_log import PredictionLog
from evenhand.service.model import store
from evenhand.service.model.artefact import (
    NETWORK_FILE,
    Artefact,
    Manifest,
    Precision,
    Provenance,
)
from evenhand.service.model.engine import Engine
from evenhand.training.data import Dataset, Examples, PreparedSplits, predictions
from evenhand.training.export.calibration import calibrate
from evenhand.training.export.litert import convert
from evenhand.training.export.quantisation import int8_degradation

RANGE_SAMPLES = 500


class ExportResult(BaseModel):
    """The result of `train` and `import`: the stored model, and its figures on its reference."""

    model: str
    precision: Precision
    precision_reason: str
    device: str
    reference_rows: int
    accuracy: float
    balanced_accuracy: float
    recall: dict[str, float]

    @classmethod
    def of(cls, artefact: Artefact) -> Self:
        manifest, scored = artefact.manifest, figures(artefact.reference())
        return cls(
            model=manifest.tag,
            precision=manifest.precision,
            precision_reason=manifest.precision_reason,
            device=manifest.device,
            reference_rows=scored.labels,
            accuracy=scored.accuracy.estimate if scored.accuracy else 0.0,
            balanced_accuracy=scored.balanced_accuracy or 0.0,
            recall={name: c.recall.estimate for name, c in scored.classes.items() if c.recall},
        )

    def __str__(self) -> str:
        worst = min(self.recall, key=self.recall.__getitem__)
        return (
            f"Stored {self.model} in {self.precision}: {self.precision_reason}.\n"
            f"On {self.reference_rows:,} held-out items: accuracy {self.accuracy:.1%}, balanced "
            f"{self.balanced_accuracy:.1%}, worst recall {self.recall[worst]:.1%} ({worst}).\n"
            f"Next: evenhand gate {self.model} DATA, then evenhand serve {self.model}"
        )


def export(
    network: Any,
    manifest: Manifest,
    *,
    held_out: Examples,
    samples: NDArray[Any] | None,
    trained_on: PreparedSplits | None = None,
) -> ExportResult:
    """Store a new version of `manifest.name`. Without `samples`, int8 is not tried."""
    print("Exporting.", file=sys.stderr)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        network.save(folder / NETWORK_FILE)
        if trained_on:
            trained_on.save_digests(folder)
        artefact, reference = _int8_or_float(Artefact(folder, manifest), held_out, samples)
        artefact.save_reference(reference)
        artefact.manifest.save(folder)
        return ExportResult.of(store.find(store.save(folder, manifest.name)))


def provenance(dataset: Dataset, **splits: Examples) -> Provenance:
    def counts(examples: Examples) -> dict[str, int]:
        each = np.bincount(examples.labels, minlength=len(examples.classes))
        return dict(zip(examples.classes, each.tolist(), strict=True))

    return Provenance(
        name=dataset.name,
        counts={split: counts(examples) for split, examples in splits.items() if len(examples)},
        leaked=int(splits["validation"].leaked.sum()) if splits else 0,
        groups=tuple(dataset.groups),
        subject=dataset.subject_column,
    )


def float_copy(artefact: Artefact, folder: Path) -> Artefact:
    """The same model on the float engine, to time against int8. It keeps its old reference."""
    shutil.copytree(artefact.folder, folder, dirs_exist_ok=True)
    copy = _with_manifest_fields(
        replace(artefact, folder=folder), precision="float32", precision_reason=""
    )
    copy.engine_file.write_bytes(convert(folder, copy.manifest.input))
    copy.manifest.save(folder)
    return copy


def _int8_or_float(
    artefact: Artefact, held_out: Examples, samples: NDArray[Any] | None
) -> tuple[Artefact, PredictionLog]:
    artefact, reference = _convert_and_calibrate(artefact, held_out, samples=None)
    if artefact.manifest.input.dtype != np.uint8:
        return _with_manifest_fields(artefact, precision_reason="its inputs are words"), reference
    if samples is None:
        return _with_manifest_fields(artefact, precision_reason="int8 was not tried"), reference
    in_float = artefact.engine_file.read_bytes()
    drawn = np.random.default_rng(0).permutation(len(samples))[:RANGE_SAMPLES]
    try:
        quantised, its_reference = _convert_and_calibrate(
            artefact, held_out, samples=samples[np.sort(drawn)]
        )
        degradation = int8_degradation(reference, its_reference)
    except BadInput:
        degradation = "LiteRT cannot run it in int8"
    if degradation:
        artefact.engine_file.write_bytes(in_float)
        return _with_manifest_fields(artefact, precision_reason=degradation), reference
    changed = np.mean(reference.predicted != its_reference.predicted)
    reason = f"it changes {changed:.1%} of the predictions, at no cost beyond noise"
    return _with_manifest_fields(quantised, precision_reason=reason), its_reference


def _convert_and_calibrate(
    artefact: Artefact, held_out: Examples, *, samples: NDArray[Any] | None
) -> tuple[Artefact, PredictionLog]:
    """Write the engine file, calibrate it, and give its predictions."""
    artefact.engine_file.write_bytes(convert(artefact.folder, artefact.manifest.input, samples))
    logits = Engine(artefact).logits(held_out.arrays)
    if not np.isfinite(logits).all():
        raise BadInput("the network gives outputs that are not numbers")
    artefact = _with_manifest_fields(
        artefact,
        precision="float32" if samples is None else "int8",
        calibration=calibrate(logits, held_out.labels),
    )
    return artefact, predictions(Engine(artefact), held_out)


def _with_manifest_fields(artefact: Artefact, **fields: Any) -> Artefact:
    return replace(artefact, manifest=artefact.manifest.model_copy(update=fields))
