"""Nets as users write them for `--net FILE.py:FUNCTION`. Small, so that tests are quick."""

import keras
from keras import layers


def small(shape, classes):
    """It has no `Input` and ends in a softmax, like most tutorials' nets."""
    return keras.Sequential(
        [
            layers.Rescaling(1 / 255),
            layers.Conv2D(8, 5, 2, use_bias=False),
            layers.BatchNormalization(momentum=0.5),
            layers.ReLU(),
            layers.GlobalAveragePooling2D(),
            layers.Dropout(0.05),
            layers.Dense(classes, activation="softmax"),
        ]
    )


def with_lambda(shape, classes):
    steps = layers.Lambda(lambda x: x / 255), layers.Flatten(), layers.Dense(classes)
    return keras.Sequential([keras.Input(shape), *steps])


def with_own_activation(shape, classes):
    dense = layers.Dense(classes, activation=lambda x: 2 * x)
    return keras.Sequential([keras.Input(shape), layers.Flatten(), dense])


def one_output_too_many(shape, classes):
    return small(shape, classes + 1)


def forgets_to_return(shape, classes):
    small(shape, classes)


def raises(shape, classes):
    raise KeyError("width")


def finite_only_in_training(shape, classes):
    """Its running variance, which only predictions use, stays below zero."""
    below_zero = keras.initializers.Constant(-1)
    norm = layers.BatchNormalization(momentum=1.0, moving_variance_initializer=below_zero)
    return keras.Sequential([keras.Input(shape), layers.Flatten(), norm, layers.Dense(classes)])
