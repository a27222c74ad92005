"""From a Keras network to the artefact that is served: engine, calibration and reference."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from monitoring.errors import BadInput
from monitoring.figures import figures
from monitoring.log import Log
from service.artefact import Artefact, Calibration, Manifest, Precision
from service.engine import Engine
from training.calibrate import calibrate
from training.data import Examples, predictions
from training.litert import convert
from training.quantisation import harm

RANGE_SAMPLES = 500


class Stored(BaseModel):
    """What `train` and `import` report. The figures are the served engine's, on its reference."""

    model: str
    precision: Precision
    precision_reason: str
    device: str
    reference_rows: int
    accuracy: float
    balanced_accuracy: float
    recall: dict[str, float]

    @classmethod
    def of(cls, artefact: Artefact) -> "Stored":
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
    folder: Path, manifest: Manifest, *, held_out: Examples, samples: NDArray[Any] | None
) -> Artefact:
    """Complete a folder that holds the network. Without `samples`, int8 is not tried."""
    artefact, reference = _served(Artefact(folder, manifest), held_out, samples=None)
    reason = "int8 was not tried" if manifest.input.dtype == np.uint8 else "its inputs are words"
    if samples is not None and manifest.input.dtype == np.uint8:
        in_float = artefact.engine_file.read_bytes()
        drawn = np.random.default_rng(0).permutation(len(samples))[:RANGE_SAMPLES]
        quantised, its_reference = _served(artefact, held_out, samples=samples[np.sort(drawn)])
        if harmed := harm(reference, its_reference):
            artefact.engine_file.write_bytes(in_float)
            reason = harmed
        else:
            changed = np.mean(reference.predicted != its_reference.predicted)
            reason = f"it changes {changed:.1%} of the predictions, at no cost beyond noise"
            artefact, reference = quantised, its_reference
    artefact = _amended(artefact, precision_reason=reason)
    artefact.save_reference(reference)
    artefact.manifest.save(folder)
    return artefact


def float_copy(artefact: Artefact, folder: Path) -> Artefact:
    """The same model on the float engine, to time against int8. It keeps its old reference."""
    shutil.copytree(artefact.folder, folder, dirs_exist_ok=True)
    copy = _amended(replace(artefact, folder=folder), precision="float32", precision_reason="")
    copy.engine_file.write_bytes(convert(folder, copy.manifest.input))
    copy.manifest.save(folder)
    return copy


def _served(
    artefact: Artefact, held_out: Examples, *, samples: NDArray[Any] | None
) -> tuple[Artefact, Log]:
    """Write the engine file, calibrate it, and give its predictions."""
    artefact.engine_file.write_bytes(convert(artefact.folder, artefact.manifest.input, samples))
    logits = Engine(_amended(artefact, calibration=Calibration())).logits(held_out.arrays)
    if not np.isfinite(logits).all():
        raise BadInput("the network gives outputs that are not numbers")
    artefact = _amended(
        artefact,
        precision="float32" if samples is None else "int8",
        calibration=calibrate(logits, held_out.labels),
    )
    return artefact, predictions(Engine(artefact), held_out)


def _amended(artefact: Artefact, **fields: Any) -> Artefact:
    return replace(artefact, manifest=artefact.manifest.model_copy(update=fields))
