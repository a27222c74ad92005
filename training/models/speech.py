"""A convolutional network for log-mel spectrograms, and their augmentation."""

from typing import Any

import numpy as np

from evenhand.training.backend import keras
from evenhand.training.models.image import convolve
from evenhand.training.models.net import Net
from evenhand.training.recipe import Recipe, TrainingSchedule

layers, ops = keras.layers, keras.ops

# Standard deviations at `--augment 1`.
TEMPO = 0.064
"""Of its natural logarithm."""
DELAY = 0.048
"""As a share of the frames."""
PITCH_BANDS = 0.8
EQ_LEVELS = 6.4
"""Of a microphone's response, in levels of about a third of a decibel."""
MASKED_SHARE = 0.12
"""At most, of the frames and of the bands, for each of two masks."""


def spectrogram_cnn(shape: tuple[int, ...], classes: int) -> Any:
    """Convolutions over frequency and time, then over time alone, and the mean over the clip.

    Time runs along the width, where a CPU's convolutions are vectorised: a fit is a third quicker.
    """
    levels = keras.Input(shape)
    x = layers.Permute((2, 1, 3))(layers.Rescaling(1 / 127.5, offset=-1)(levels))
    x = convolve(x, 16, kernel=6, stride=3)
    x = convolve(convolve(x, 32, stride=2), 32, stride=(2, 1))
    x = layers.Reshape((1, x.shape[2], -1))(layers.Permute((2, 1, 3))(x))
    x = convolve(x, 96, kernel=(1, 3), stride=(1, 2))
    x = layers.ReLU()(layers.Add()([x, convolve(x, 96, kernel=(1, 3), relu=False)]))
    x = convolve(x, 128, kernel=(1, 3), stride=(1, 2))
    x = layers.Dropout(0.2)(layers.GlobalAveragePooling2D()(x))
    return keras.Model(levels, layers.Dense(classes, dtype="float32")(x))


def augment_spectrograms(levels: Any, recipe: Recipe, seed: Any) -> Any:
    """Random tempo, delay, pitch, equalisation and masks.

    Levels are 0 to 255, before and after. Padding stays at zero.
    """
    count, (_, frames, bands, _) = ops.shape(levels)[0], levels.shape
    draws = keras.random.normal((count, 7), dtype="float32", seed=seed) * recipe.augment
    tempo, delay, pitch, colour = draws[:, :1], draws[:, 1:2], draws[:, 2:3], draws[:, 3:]
    levels = _pitch_shift(_time_warp(levels[..., 0], tempo, delay), pitch)
    ripples = np.cos(np.outer(np.arange(4), np.linspace(0, np.pi, bands)), dtype=np.float32)
    gains = ops.matmul(colour, ops.array(ripples)) * EQ_LEVELS
    heard = ops.sign(levels) * _random_mask(count, frames, recipe.augment, seed)[:, :, None]
    heard *= _random_mask(count, bands, recipe.augment, seed)[:, None, :]
    return (ops.clip(levels + gains[:, None, :], 0, 255) * heard)[..., None]


def _time_warp(levels: Any, tempo: Any, delay: Any) -> Any:
    """Frames are dropped or repeated, which costs a CPU less than interpolating between them."""
    frames, bands = levels.shape[1:]
    places = ops.array(np.linspace(-0.5, 0.5, frames, dtype=np.float32))
    places = ops.clip(ops.exp(TEMPO * tempo) * places + DELAY * delay + 0.5, 0, 1)
    rows = ops.cast(ops.round(places * (frames - 1)), "int32")
    rows += frames * ops.arange(ops.shape(levels)[0], dtype="int32")[:, None]
    return ops.take(ops.reshape(levels, (-1, bands)), rows, axis=0)


def _pitch_shift(levels: Any, pitch: Any) -> Any:
    """Up or down the bands, by a matrix that interpolates between neighbours."""
    bands = ops.arange(levels.shape[2], dtype="float32")
    sources = ops.clip(PITCH_BANDS * pitch + bands, 0, levels.shape[2] - 1)
    return ops.matmul(levels, ops.relu(1 - ops.abs(sources[:, None, :] - bands[:, None])))


def _random_mask(count: Any, length: int, strength: float, seed: Any) -> Any:
    """SpecAugment (Park et al. 2019): ones, but for two runs of zeros."""
    draws = keras.random.uniform((2, 2, count, 1), dtype="float32", seed=seed)
    centres, widths = ops.unstack(draws)
    distances = ops.abs(centres - ops.array(np.linspace(0, 1, length, dtype=np.float32)))
    return ops.min(ops.cast(distances >= widths * (MASKED_SHARE * strength / 2), "float32"), axis=0)


NETS = {
    "speech": Net(
        spectrogram_cnn,
        augment=augment_spectrograms,
        schedule=TrainingSchedule(epochs=40, batch_size=64, learning_rate=4e-3),
    )
}
