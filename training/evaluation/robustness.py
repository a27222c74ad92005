"""Accuracy on corrupted pictures: in the dark, under glare and out of focus."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from evenhand.core.metrics import figures
from evenhand.service.inputs.kinds import ImageInput
from evenhand.service.inputs.lighting import equalised
from evenhand.service.model.artefact import Artefact
from evenhand.service.model.engine import Engine
from evenhand.training.data.dataset import Dataset
from evenhand.training.data.examples import allocate, decode, predictions
from evenhand.training.evaluation.result import ScoreSummary

FloatImage = NDArray[np.float32]

CORRUPTIONS: dict[str, Callable[[FloatImage], NDArray[np.floating]]] = {
    "dark": lambda pixels: pixels / 4,
    "glare": lambda pixels: pixels * 2,
    "blur": lambda pixels: gaussian_filter(pixels, min(pixels.shape[:2]) / 24, axes=(0, 1)),
}


def scores_under_corruptions(artefact: Artefact, dataset: Dataset) -> dict[str, ScoreSummary]:
    """Empty for a model that does not take pictures."""
    spec = artefact.manifest.input
    if not isinstance(spec, ImageInput):
        return {}
    # The light changes before the picture is equalised, as it would in front of a camera.
    examples = decode(dataset, spec.model_copy(update={"equalise": False}))
    engine, scores = Engine(artefact), {}
    arrays = allocate(examples.arrays.shape, np.uint8)
    for name, alter in CORRUPTIONS.items():
        for row, pixels in enumerate(examples.arrays):
            altered = alter(pixels.astype(np.float32)).round().clip(0, 255).astype(np.uint8)
            arrays[row] = equalised(altered) if spec.equalise else altered
        scores[name] = ScoreSummary.of(
            figures(predictions(engine, replace(examples, arrays=arrays)))
        )
    return scores
