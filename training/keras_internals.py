"""Every use of what Keras does not document.

pyproject.toml bounds Keras's version for this module's sake, and
tests/training/test_private_apis.py checks each use.
"""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any

from evenhand.training.backend import keras

ops = keras.ops


class KernelMuon(keras.optimizers.Muon):  # type: ignore[misc]
    """The Muon optimiser for the kernels of convolutions, with AdamW for the other weights.

    Muon steps along the orthogonal matrix nearest to the momentum, so that every filter learns at
    one pace. Keras's own takes only matrices; this one reads a kernel as inputs × filters.
    """

    def _should_use_adamw(self, variable: Any) -> bool:
        return len(variable.shape) < 3 or variable.shape[-1] == 1  # as a depthwise kernel has

    def _muon_update_step(self, gradient: Any, variable: Any, rate: Any, momentum: Any) -> None:
        self.assign(momentum, ops.add(gradient, momentum * self.momentum))
        ahead = ops.reshape(ops.add(gradient, momentum * self.momentum), (-1, variable.shape[-1]))
        step = self.zeropower_via_newtonschulz5(ahead, self.ns_steps)
        as_adam = self.rms_rate * math.sqrt(max(ahead.shape))
        self.assign_sub(variable, ops.reshape(rate * as_adam * step, variable.shape))


class AsyncCallback(keras.callbacks.Callback):  # type: ignore[misc]
    """A callback whose batch hooks Keras runs in a thread, so that a fit does not wait for them.

    Keras does so on JAX and PyTorch, and not on TensorFlow.
    """

    async_safe = True


def seed_state(generator: Any) -> Any:
    """The variable in which a `keras.random.SeedGenerator` keeps its place."""
    return generator.state


def producer(tensor: Any) -> tuple[Any, list[Any]]:
    """The layer or operation that gives a symbolic tensor, and the tensors that it was given."""
    operation, node, _ = tensor._keras_history
    return operation, list(operation._inbound_nodes[node].input_tensors)


def remove_activation(layer: Any) -> None:
    """Make a built layer linear, in its next calls and in its saved configuration."""
    layer.activation = keras.activations.linear


def fuse_batch_norm(layers: Iterable[Any]) -> None:
    """Run each batch norm among `layers` as one TensorFlow operation, by replacing its `call`.

    Keras spells it out in a dozen passes over the batch, which take a third of a step on a CPU.
    The layers' weights and their saved form stay as they are.
    """
    if keras.backend.backend() != "tensorflow":
        return
    for layer in layers:
        if type(layer) is keras.layers.BatchNormalization and _is_fusable(layer):
            layer.call = partial(_fused_call, layer)


def _is_fusable(layer: Any) -> bool:
    return bool(layer.axis in (-1, 3) and layer.scale and layer.center and not layer.renorm)


def _fused_call(layer: Any, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
    import tensorflow as tf

    if mask is not None or len(inputs.shape) != 4:
        return type(layer).call(layer, inputs, training, mask)
    learning = bool(training and layer.trainable)
    moving = layer.moving_mean, layer.moving_variance
    outputs, *moments = tf.compat.v1.nn.fused_batch_norm(
        tf.cast(inputs, layer.compute_dtype),
        *(one.value for one in (layer.gamma, layer.beta, *(() if learning else moving))),
        epsilon=layer.epsilon,
        is_training=learning,
    )
    if learning:
        for mean, moment in zip(moving, moments, strict=True):
            mean.assign(mean.value * layer.momentum + moment * (1 - layer.momentum))
    return outputs
