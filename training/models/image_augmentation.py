"""Augments a batch of pictures, in Keras operations so that it runs on the device."""

import math
from typing import Any

import numpy as np

from evenhand.training.backend import keras
from evenhand.training.recipe import Recipe

ops = keras.ops

# Standard deviations at `--augment 1`. Those of sizes and light are of a natural logarithm.
ROTATION = math.radians(6)
ZOOM = 0.07
STRETCH = 0.03
SHIFT = 0.04
EXPOSURE = 0.22
SIDE_LIGHT = 0.1
COLOUR_CAST = 0.05
CONTRAST = 0.15
UNWARPED_SHARE = 0.1
"""The share of pictures that are not warped: resampling blurs, and served pictures are sharp."""
ERASED_SHARE = 0.25
"""The share of pictures that get a grey patch."""


def augment_images(pictures: Any, recipe: Recipe, seed: Any) -> Any:
    """Random warping, lighting and erasing. Pixels are 0 to 255, before and after."""
    pictures = _random_affine(pictures, recipe.augment, seed, mirror=bool(recipe.mirror))
    if recipe.lighting:
        pictures = _random_lighting(pictures, recipe.augment, seed)
    return _random_erasing(pictures, recipe.augment, seed)


def _random_affine(pictures: Any, strength: float, seed: Any, *, mirror: bool) -> Any:
    """Turn, zoom, stretch, shift and mirror about the centre, in one resampling."""
    height, width = pictures.shape[1:3]
    draws = keras.random.normal((6, ops.shape(pictures)[0]), dtype="float32", seed=seed)
    moved = (
        keras.random.uniform(ops.shape(pictures)[:1], dtype="float32", seed=seed) > UNWARPED_SHARE
    )
    turn, zoom, stretch, right, down = ops.unstack(ops.where(moved, draws[:5] * strength, 0.0))
    across = ops.exp(ZOOM * zoom + STRETCH * stretch)
    along = ops.exp(ZOOM * zoom - STRETCH * stretch)
    if mirror:
        across = ops.where(draws[5] < 0, -across, across)
    cos, sin = ops.cos(ROTATION * turn), ops.sin(ROTATION * turn)
    a0, a1, b0, b1 = across * cos, -across * sin, along * sin, along * cos
    x, y = (width - 1) / 2, (height - 1) / 2
    a2 = x - a0 * x - a1 * y + SHIFT * width * right
    b2 = y - b0 * x - b1 * y + SHIFT * height * down
    flat = ops.zeros_like(a0)
    transform = ops.stack([a0, a1, a2, b0, b1, b2, flat, flat], axis=1)
    return ops.image.affine_transform(pictures, transform, fill_mode="nearest")


def _random_lighting(pictures: Any, strength: float, seed: Any) -> Any:
    """Exposure, light from one side, the colour of the light, and contrast."""
    channels = pictures.shape[3]
    shape = (ops.shape(pictures)[0], 1, 1, 4 + channels)
    draws = keras.random.normal(shape, dtype="float32", seed=seed) * strength
    (exposure, left, top, contrast), cast = ops.split(draws[..., :4], 4, axis=3), draws[..., 4:]
    exposure -= strength / 2  # Mostly darker, as a blown-out picture has nothing left to learn.
    rows, columns = _grid(pictures)
    by_row = ops.exp(EXPOSURE * exposure + COLOUR_CAST * cast + SIDE_LIGHT * top * rows)
    by_column = ops.exp(SIDE_LIGHT * left * columns)
    contrast = ops.exp(CONTRAST * contrast)
    lift = ops.mean(pictures, axis=(1, 2, 3), keepdims=True) * (1 - contrast)
    return ops.clip((pictures * contrast + lift) * by_row * by_column, 0, 255)


def _random_erasing(pictures: Any, strength: float, seed: Any) -> Any:
    """Random erasing (Zhong et al. 2020), with patches of up to half of each side."""
    shape = (5, ops.shape(pictures)[0], 1, 1, 1)
    chance, row, column, tall, wide = ops.unstack(
        keras.random.uniform(shape, dtype="float32", seed=seed)
    )
    rows, columns = _grid(pictures)
    in_rows = ops.abs(rows - (2 * row - 1)) < 0.15 + 0.35 * tall
    in_columns = ops.abs(columns - (2 * column - 1)) < 0.15 + 0.35 * wide
    in_rows = ops.logical_and(in_rows, chance < ERASED_SHARE * strength)
    return ops.where(ops.logical_and(in_rows, in_columns), 127.5, pictures)


def _grid(pictures: Any) -> tuple[Any, Any]:
    """Each row's and each column's place, from -1 to 1, shaped to broadcast over the batch."""
    rows, columns = (np.linspace(-1, 1, side, dtype=np.float32) for side in pictures.shape[1:3])
    return ops.array(rows[None, :, None, None]), ops.array(columns[None, None, :, None])
