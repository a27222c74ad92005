"""Logistic regression on words and pairs of words, as a Keras model."""

from typing import Any

from evenhand.service.inputs.text import BUCKETS
from evenhand.training.backend import keras
from evenhand.training.models.net import Net
from evenhand.training.recipe import TrainingSchedule

layers, ops = keras.layers, keras.ops

LASSO = 2.5e-5
"""Most terms are seen once or twice. L1 holds them at zero, where L2 lets them memorise."""


def logistic(shape: tuple[int, ...], classes: int) -> Any:
    """The sum of each term's weights over the root of their count, and a bias."""
    ids = keras.Input(shape, dtype="int32")
    present = ops.cast(ops.greater(ids, 0), "float32")
    scale = ops.rsqrt(ops.maximum(ops.sum(present, axis=1, keepdims=True), 1.0))
    weights = layers.Embedding(
        BUCKETS,
        classes,
        embeddings_initializer="zeros",
        embeddings_regularizer=keras.regularizers.L1(LASSO),
        dtype="float32",
    )(ids)
    evidence = layers.Dot(axes=1, dtype="float32")([present * scale, weights])
    bias = layers.Dense(classes, kernel_initializer="zeros", dtype="float32")(scale)
    return keras.Model(ids, evidence + bias)


NETS = {
    "text": Net(
        logistic,
        schedule=TrainingSchedule(
            epochs=20, batch_size=512, learning_rate=0.1, weight_decay=0, smoothing=0
        ),
    )
}
