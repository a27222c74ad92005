"""Batch norm as one TensorFlow operation while a network is fitted.

Keras spells it out in a dozen passes over the batch, which take a third of a step on a CPU.
"""

from functools import partial
from typing import Any

from evenhand.training.backend import keras
from evenhand.training.models.building import layers_within


def fuse_batch_norm(network: Any) -> None:
    """Its weights and its file stay as they are."""
    if keras.backend.backend() != "tensorflow":
        return
    for layer in layers_within(network):
        if type(layer) is keras.layers.BatchNormalization and _usual(layer):
            layer.call = partial(_normalise, layer)


def _usual(layer: Any) -> bool:
    return bool(layer.axis in (-1, 3) and layer.scale and layer.center and not layer.renorm)


def _normalise(layer: Any, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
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
