"""Makes a network give logits, where it ends by turning them into probabilities."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_softmax, softmax

from evenhand.training.backend import keras
from evenhand.training.keras_internals import producer, remove_activation

MIN_SCORE = 1e-12
PROBE_ROWS = 4

Step = Callable[[Any], Any]


def without_softmax(network: Any) -> Any:
    """The same weights, less the last steps if together they are a softmax or a sigmoid.

    The steps are run on made-up logits, so it does not matter how they are written or nested.
    Cutting them off is exact, where a logarithm after them would lose small scores in int8.
    """
    return _cut(network, ()) or network


def with_logarithm(network: Any) -> Any:
    """For a network whose probabilities come from no one softmax, such as an ensemble's mean."""
    scores = keras.ops.cast(network.outputs[0], "float32")
    return keras.Model(network.inputs[0], keras.ops.log(keras.ops.maximum(scores, MIN_SCORE)))


def are_probabilities(outputs: NDArray[np.float32]) -> bool:
    return bool((outputs >= 0).all() and np.allclose(outputs.sum(axis=1), 1, atol=0.01))


def _cut(network: Any, after: Sequence[Step]) -> Any:
    """`network` up to its logits, or None. `after` are the steps that follow a nested one."""
    if len(getattr(network, "outputs", None) or ()) != 1 or len(network.inputs) != 1:
        return None
    tensor = network.outputs[0]
    while True:
        step, sources = producer(tensor)
        if not sources:
            return None
        if _is_softmax(after, tensor.shape):
            return _up_to(network, tensor)
        if isinstance(step, keras.Model) and (inner := _cut(step, after)):
            return _up_to(network, inner(sources[0]))
        if getattr(step, "weights", None):
            activation = getattr(step, "activation", None)
            if not activation or not _is_softmax([activation, *after], tensor.shape):
                return None
            remove_activation(step)
            return _up_to(network, tensor) if after else network
        if len(sources) > 1:
            return None
        tensor, after = sources[0], [step, *after]


def _up_to(network: Any, logits: Any) -> Any:
    if len(logits.shape) > 2:
        logits = keras.layers.Flatten(name=f"{network.name}_logits")(logits)
    return keras.Model(network.inputs[0], logits, name=network.name)


def _is_softmax(steps: Sequence[Step], shape: tuple[int | None, ...]) -> bool:
    """Whether `steps` are a softmax, a log-softmax or a sigmoid of logits of this shape."""
    if not steps or None in shape[1:]:
        return False
    size = (PROBE_ROWS, *(side or 1 for side in shape[1:]))
    logits = np.random.default_rng(0).normal(0, 2, size).astype(np.float32)
    outputs = keras.ops.convert_to_tensor(logits)
    try:
        for step in steps:
            outputs = step(outputs)
        found = keras.ops.convert_to_numpy(keras.ops.cast(outputs, "float32"))
    except Exception:  # A step may need more than one argument, and may fail in any way.
        return False
    if found.size != logits.size:
        return False
    found, logits = found.reshape(PROBE_ROWS, -1), logits.reshape(PROBE_ROWS, -1)
    forms = softmax(logits, axis=1), log_softmax(logits, axis=1), expit(logits)
    # Wide enough for a step that computes in bfloat16.
    return any(np.allclose(found, form, rtol=0.06, atol=1e-4) for form in forms)
