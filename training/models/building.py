"""A Keras network outside the training loop: building or loading it, and getting logits from it."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenhand.core.errors import BadInput
from evenhand.service.inputs.kinds import InputSpec
from evenhand.service.model.artefact import NETWORK_FILE
from evenhand.training.backend import keras
from evenhand.training.models.logits import are_probabilities, with_logarithm, without_softmax
from evenhand.training.models.net import Net

BATCH_BYTES = 2**19


def build(net: Net, spec: InputSpec, classes: int) -> Any:
    """A new network that gives logits. One that could not be stored is refused before its fit."""
    try:
        network = net.build(spec.shape, classes)
        if not isinstance(network, keras.Model):
            raise TypeError(f"it gives a {type(network).__name__}, not a keras.Model")
        if not network.built:
            inputs = keras.Input(spec.shape, dtype="float32" if spec.kind != "text" else "int32")
            steps = network.layers if isinstance(network, keras.Sequential) else [network]
            network = keras.Sequential([inputs, *steps])
        network = without_softmax(network)
        shapes = network.input_shape[1:], network.output_shape[1:]
        if shapes == (spec.shape, (classes,)) and _gives_probabilities(network, spec):
            network = with_logarithm(network)
    except Exception as error:  # A user's builder may raise anything.
        raise BadInput(f"the net cannot be built for {spec.shape}: {short_reason(error)}") from None
    if shapes != (spec.shape, (classes,)):
        raise BadInput(f"the net must take {spec.shape} and give {classes} logits, not {shapes}")
    if any(map(_holds_code, (network, *layers_within(network)))):
        raise BadInput(
            "the net has a Lambda or a layer of its own, and a stored model holds no code: "
            "write that step with keras.layers or keras.ops"
        )
    return network


def load_network(folder: Path) -> Any:
    """The Keras model of an artefact or a fitted folder: decoded arrays in, logits out."""
    try:
        return keras.saving.load_model(folder / NETWORK_FILE, compile=False, safe_mode=True)
    except (OSError, ValueError, TypeError) as error:
        raise BadInput(f"the network in {folder} cannot be loaded: {short_reason(error)}") from None


def short_reason(error: BaseException) -> str:
    """The first sentence of what went wrong, which Keras wraps in pages of configuration."""
    while error.__context__ and not error.__suppress_context__ and len(str(error)) > 1000:
        error = error.__context__
    words = " ".join(re.sub(r"\x1b\[\d+m", "", str(error)).split()) or type(error).__name__
    return re.split(r"\. (?:Make sure|Full object|Please|Arguments received)", words)[0][:300]


def logits_of(network: Any, arrays: NDArray[Any]) -> NDArray[np.float32]:
    """In batches of one size, the last of them padded, so that a backend compiles once."""
    size = min(len(arrays), max(1, BATCH_BYTES // arrays[0].nbytes))
    outputs = []
    for start in range(0, len(arrays), size):
        batch = np.resize(arrays[start : start + size], (size, *arrays.shape[1:]))
        outputs.append(network.predict_on_batch(batch.astype(network.inputs[0].dtype)))
    return np.concatenate(outputs)[: len(arrays)].astype(np.float32)


def _gives_probabilities(network: Any, spec: InputSpec) -> bool:
    """On made-up inputs from dark to bright, so that no logits pass for probabilities by luck."""
    highest = 1 if spec.kind == "text" else 255
    random = np.random.default_rng(0)
    arrays = np.stack(
        [random.binomial(highest, level, spec.shape) for level in np.linspace(0, 1, 5)]
    )
    outputs = network(arrays.astype(network.inputs[0].dtype), training=False)
    return are_probabilities(keras.ops.convert_to_numpy(keras.ops.cast(outputs, "float32")))


def _holds_code(layer: Any) -> bool:
    uses = layer, getattr(layer, "activation", None) or layer
    foreign = any(not one.__module__.startswith("keras.") for one in uses)
    return foreign or isinstance(layer, keras.layers.Lambda)


def layers_within(network: Any) -> Iterator[Any]:
    """Every layer, those of nested models too."""
    for layer in network.layers:
        yield layer
        if isinstance(layer, keras.Model):
            yield from layers_within(layer)
