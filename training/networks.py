"""A fitted Keras network outside the training loop: loading it, and asking it for logits."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitoring.errors import BadInput
from service.artefact import NETWORK_FILE
from training.backend import keras

BATCH_BYTES = 2**19


def load_network(folder: Path) -> Any:
    """The Keras model of an artefact or a fitted folder: decoded arrays in, logits out."""
    try:
        return keras.saving.load_model(folder / NETWORK_FILE, compile=False, safe_mode=True)
    except (OSError, ValueError, TypeError) as error:
        cause = str(error).splitlines()[0]
        raise BadInput(f"the network in {folder} cannot be loaded: {cause}") from None


def logits_of(network: Any, arrays: NDArray[Any]) -> NDArray[np.float32]:
    """In batches of one size, the last of them padded, so that a backend compiles once."""
    size = min(len(arrays), max(1, BATCH_BYTES // arrays[0].nbytes))
    outputs = []
    for start in range(0, len(arrays), size):
        batch = np.resize(arrays[start : start + size], (size, *arrays.shape[1:]))
        outputs.append(network.predict_on_batch(batch.astype(network.inputs[0].dtype)))
    return np.concatenate(outputs)[: len(arrays)].astype(np.float32)
