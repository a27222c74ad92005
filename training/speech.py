"""A convolutional network for log-mel spectrograms, and the ways in which a voice may vary."""

from typing import Any

import numpy as np

from training.backend import keras
from training.image_nets import convolve, residual
from training.nets import Net
from training.recipe import Recipe, Schedule

layers, ops = keras.layers, keras.ops

# Standard deviations at `--augment 1`.
TEMPO = 0.08
"""Of its natural logarithm."""
DELAY = 0.06
"""As a share of the frames."""
PITCH_BANDS = 1.0
COLOUR_LEVELS = 8.0
"""Of a microphone's response, in levels of about a third of a decibel."""
MASKED_SHARE = 0.15
"""At most, of the frames and of the bands, for each of two masks."""


def listen(shape: tuple[int, ...], classes: int, *, widths: tuple[int, ...] = (48, 96, 128)) -> Any:
    """Convolutions over time and frequency, then over time alone, and the mean over the clip."""
    levels = keras.Input(shape)
    x = convolve(layers.Rescaling(1 / 127.5, offset=-1)(levels), 32, stride=2)
    for filters in widths:
        x = residual(convolve(x, filters, stride=2), 1)
    x = layers.Conv2D(256, (3, x.shape[2]), use_bias=False)(layers.ZeroPadding2D((1, 0))(x))
    x = layers.ReLU()(layers.BatchNormalization(momentum=0.9)(x))
    x = layers.Dropout(0.2)(layers.GlobalAveragePooling2D()(x))
    return keras.Model(levels, layers.Dense(classes, dtype="float32")(x))


def vary_voices(levels: Any, recipe: Recipe, seed: Any) -> Any:
    """Levels are 0 to 255, before and after."""
    levels = _warp(levels, recipe.augment, seed)
    levels = _colour(levels, recipe.augment, seed)
    for axis in (1, 1, 2, 2):
        levels = _mask(levels, axis, recipe.augment, seed)
    return levels


def _warp(levels: Any, strength: float, seed: Any) -> Any:
    """Change the tempo, the start and the pitch, in one resampling."""
    frames = levels.shape[1]
    draws = keras.random.normal((3, ops.shape(levels)[0]), dtype="float32", seed=seed)
    tempo, delay, pitch = ops.unstack(draws * strength)
    tempo, zero = ops.exp(TEMPO * tempo), ops.zeros_like(tempo)
    start = frames * ((1 - tempo) / 2 + DELAY * delay)
    rows = [zero + 1, zero, PITCH_BANDS * pitch, zero, tempo, start, zero, zero]
    return ops.image.affine_transform(levels, ops.stack(rows, axis=1), fill_mode="nearest")


def _colour(levels: Any, strength: float, seed: Any) -> Any:
    """Another microphone or room: a smooth random gain over the bands. Padding stays at zero."""
    shapes = np.cos(np.outer(np.arange(4), np.linspace(0, np.pi, levels.shape[2])))
    draws = keras.random.normal((ops.shape(levels)[0], 4), dtype="float32", seed=seed)
    gains = ops.matmul(draws, shapes.astype(np.float32)) * (COLOUR_LEVELS * strength)
    return ops.where(levels > 0, ops.clip(levels + gains[:, None, :, None], 0, 255), 0.0)


def _mask(levels: Any, axis: int, strength: float, seed: Any) -> Any:
    """SpecAugment (Park et al. 2019): silence a run of frames or of bands."""
    places = np.linspace(0, 1, levels.shape[axis], dtype=np.float32)
    places = places.reshape([-1 if other == axis else 1 for other in range(4)])
    shape = (2, ops.shape(levels)[0], 1, 1, 1)
    centre, width = ops.unstack(keras.random.uniform(shape, dtype="float32", seed=seed))
    return ops.where(ops.abs(centre - places) < width * (MASKED_SHARE * strength / 2), 0.0, levels)


NET = Net(
    listen, augment=vary_voices, schedule=Schedule(epochs=60, batch_size=64, learning_rate=2e-3)
)
