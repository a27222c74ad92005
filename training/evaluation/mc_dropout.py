"""Monte Carlo dropout (Gal and Ghahramani, 2016): how much a net's answers vary with its dropout.

The engine has no dropout, so this alone runs the artefact's Keras network.
"""

from importlib.util import find_spec

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr, softmax

from evenhand.service.model.artefact import Artefact
from evenhand.training.data.examples import BATCH, Examples
from evenhand.training.evaluation.result import DropoutUncertainty

SAMPLED_NETS = ("asl",)
PASSES = 16
MAX_ITEMS = 512


def dropout_uncertainty(artefact: Artefact, examples: Examples) -> DropoutUncertainty | None:
    """None unless the net was designed for it and Keras is installed."""
    if artefact.manifest.recipe.get("net") not in SAMPLED_NETS or not find_spec("keras"):
        return None
    examples = examples[np.random.default_rng(0).permutation(len(examples))[:MAX_ITEMS]]
    passes = _passes(artefact, examples)
    mean = passes.mean(axis=0)
    right = mean.argmax(axis=1) == examples.labels
    entropy = entr(mean).sum(axis=1)
    return DropoutUncertainty(
        rows=len(examples),
        passes=PASSES,
        accuracy=right.mean(),
        entropy_when_right=entropy[right].mean() if right.any() else None,
        entropy_when_wrong=None if right.all() else entropy[~right].mean(),
        disagreement=entropy.mean() - entr(passes).sum(axis=2).mean(),
        accuracy_of_surer_half=right[np.argsort(entropy)[: (len(right) + 1) // 2]].mean(),
    )


def _passes(artefact: Artefact, examples: Examples) -> NDArray[np.float32]:
    """Calibrated probabilities, by pass, item and class."""
    from evenhand.training.backend import keras
    from evenhand.training.models.building import load_network

    keras.utils.set_random_seed(0)
    network = load_network(artefact.folder)
    network.trainable = False  # batch norm then keeps its statistics while dropout is sampled
    batches = np.array_split(examples.arrays, -(-len(examples) // BATCH))
    logits = [
        np.concatenate(
            [
                keras.ops.convert_to_numpy(network(batch.astype(np.float32), training=True))
                for batch in batches
            ]
        )
        for _ in range(PASSES)
    ]
    scaled = np.array(logits) / artefact.manifest.calibration.temperature
    return np.asarray(softmax(scaled, axis=2), np.float32)
