"""Networks for pictures, from Keras's own layers only, so that their files hold no code."""

from functools import partial
from typing import Any

from evenhand.training.backend import keras
from evenhand.training.models.image_augmentation import augment_images
from evenhand.training.models.net import Net
from evenhand.training.recipe import TrainingSchedule

layers = keras.layers

Shape = tuple[int, ...]


def fast(shape: Shape, classes: int, *, pool: bool = False) -> Any:
    """A small residual network of plain convolutions, which int8 speeds up best.

    To `pool`, in place of a stride, takes half as much arithmetic again and misses less detail.
    """
    pixels, x = _pixels(shape)
    x = convolve(x, 32, kernel=5, stride=2)
    while max(x.shape[1:3]) > 32:
        x = convolve(x, 32, stride=2)
    for filters, blocks in ((64, 1), (96, 2), (160, 1)):
        x = convolve(x, filters, stride=1 if pool else 2)
        x = layers.MaxPooling2D(padding="same")(x) if pool else x
        for _ in range(blocks):
            x = residual(x, 2)
    return _logits(pixels, layers.GlobalAveragePooling2D()(x), classes)


def large(shape: Shape, classes: int) -> Any:
    """A teacher for `fast`: the same plan, without the early stride and twice as wide."""
    pixels, x = _pixels(shape)
    x = convolve(convolve(x, 32), 64)
    for filters, blocks in ((128, 1), (256, 2), (512, 1)):
        x = convolve(layers.MaxPooling2D(padding="same")(x), filters)
        for _ in range(blocks):
            x = residual(x, 2)
    return _logits(pixels, layers.Dropout(0.2)(layers.GlobalAveragePooling2D()(x)), classes)


def plain(shape: Shape, classes: int, *, blocks: tuple[tuple[int, ...], ...]) -> Any:
    """Blocks of convolutions, each block pooled, and then two dense layers."""
    pixels, x = _pixels(shape)
    for block in blocks:
        for filters in block:
            x = convolve(x, filters)
        x = layers.MaxPooling2D()(x)
    return _logits(pixels, _dense(x, (256, 128), dropout=0.25), classes)


def stereotype(shape: Shape, classes: int) -> Any:
    """Three blocks of two convolutions with batch norm, pooling and dropout; one dense layer."""
    pixels, x = _pixels(shape)
    for filters in (32, 64, 128):
        x = convolve(convolve(x, filters), filters)
        x = layers.Dropout(0.25)(layers.MaxPooling2D()(x))
    return _logits(pixels, _dense(x, (128,), dropout=0.5), classes)


def asl(shape: Shape, classes: int) -> Any:
    """Three convolutions, each with batch norm, dropout and pooling; two dense layers."""
    pixels, x = _pixels(shape)
    for filters, kernel in ((64, 5), (128, 3), (256, 3)):
        x = layers.MaxPooling2D()(layers.Dropout(0.25)(convolve(x, filters, kernel=kernel)))
    return _logits(pixels, _dense(x, (512, 256), dropout=0.25), classes)


def convolve(
    x: Any, filters: int, *, kernel: int | Shape = 3, stride: int | Shape = 1, relu: bool = True
) -> Any:
    """Convolution, batch norm and ReLU, which LiteRT folds into one operation."""
    x = layers.Conv2D(filters, kernel, stride, padding="same", use_bias=False)(x)
    x = layers.BatchNormalization(momentum=0.9)(x)
    return layers.ReLU()(x) if relu else x


def residual(x: Any, depth: int) -> Any:
    branch = x
    for remaining in reversed(range(depth)):
        branch = convolve(branch, x.shape[-1], relu=remaining > 0)
    return layers.ReLU()(layers.Add()([x, branch]))


def _dense(x: Any, widths: tuple[int, ...], *, dropout: float) -> Any:
    x = layers.Flatten()(x)
    for width in widths:
        x = layers.BatchNormalization(momentum=0.9)(layers.Dense(width, use_bias=False)(x))
        x = layers.Dropout(dropout)(layers.ReLU()(x))
    return x


def _pixels(shape: Shape) -> tuple[Any, Any]:
    pixels = keras.Input(shape)
    return pixels, layers.Rescaling(1 / 127.5, offset=-1)(pixels)


def _logits(pixels: Any, features: Any, classes: int) -> Any:
    return keras.Model(pixels, layers.Dense(classes, dtype="float32")(features))


_picture_net = partial(Net, augment=augment_images, schedule=TrainingSchedule(optimiser="muon"))

NETS = {
    "fast": _picture_net(fast),
    "fine": _picture_net(partial(fast, pool=True)),
    "large": _picture_net(
        large, schedule=TrainingSchedule(optimiser="muon", epochs=100, learning_rate=2e-3)
    ),
    "fc": _picture_net(partial(plain, blocks=())),
    "cnn1": _picture_net(partial(plain, blocks=((32,),))),
    "cnn3": _picture_net(partial(plain, blocks=((32,), (64,), (128,)))),
    "cnn6": _picture_net(partial(plain, blocks=((32, 32), (64, 64), (128, 128)))),
    "stereotype": _picture_net(stereotype, size=120, colour=False),
    "asl": _picture_net(asl),
}
