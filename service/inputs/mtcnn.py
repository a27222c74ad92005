"""The three networks of MTCNN, run in NumPy on grey pictures with levels from 0 to 255.

Zhang, Zhang, Li and Qiao 2016, "Joint face detection and alignment using multi-task cascaded
convolutional networks". The weights ship in the `mtcnn` package, whose own code needs TensorFlow
and so is never imported. Arrays are channels by height by width by pictures, which makes each
convolution one matrix product.
"""

import io
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distribution

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]


@dataclass(frozen=True, slots=True)
class _Layer:
    """A convolution, followed by a PReLU if it has a `slope`."""

    kernel: Floats
    """Height by width by inputs by outputs."""
    bias: Floats
    slope: Floats | None = None

    def __call__(self, x: Floats) -> Floats:
        side, _, inputs, outputs = self.kernel.shape
        height, width, count = x.shape[1] - side + 1, x.shape[2] - side + 1, x.shape[3]
        patches = np.empty((side, side, inputs, height, width, count), np.float32)
        for row, column in np.ndindex(side, side):
            patches[row, column] = x[:, row : row + height, column : column + width]
        y = self.kernel.reshape(-1, outputs).T @ patches.reshape(side * side * inputs, -1)
        y += self.bias.reshape(-1, 1)
        if self.slope is not None:
            below = np.minimum(y, 0)
            below *= self.slope.reshape(-1, 1) - 1
            y += below
        return y.reshape(outputs, height, width, count)


def propose(picture: Floats) -> tuple[Floats, Floats]:
    """The face logit and four box offsets of every 12-pixel window, at a stride of 2."""
    first, second, third, box, face = _layers("pnet", hidden=3)
    x = third(second(_pool(first(_scaled(picture[None])), 2)))
    return _logit(face(x))[..., 0], box(x)[..., 0]


def refine(crops: Floats) -> tuple[Floats, Floats]:
    """The face logit and four box offsets of each 24 by 24 crop."""
    first, second, third, dense, box, face = _layers("rnet", hidden=4)
    x = dense(third(_pool(second(_pool(first(_scaled(crops)), 3)), 3)))
    return _logit(face(x))[0, 0], box(x)[:, 0, 0].T


def confirm(crops: Floats) -> tuple[Floats, Floats]:
    """The face logit and four box offsets of each 48 by 48 crop."""
    first, second, third, fourth, dense, box, _landmarks, face = _layers("onet", hidden=5)
    x = _pool(second(_pool(first(_scaled(crops)), 3)), 3)
    x = dense(fourth(_pool(third(x), 2)))
    return _logit(face(x))[0, 0], box(x)[:, 0, 0].T


def _scaled(pictures: Floats) -> Floats:
    return (pictures.transpose(1, 2, 0)[None].astype(np.float32, order="C") - 127.5) / 128


def _logit(scores: Floats) -> Floats:
    logit: Floats = scores[1] - scores[0]
    return logit


def _pool(x: Floats, side: int) -> Floats:
    """The maximum over squares at a stride of 2; the last may hang over the edge."""
    for _ in range(2):
        length = (x.shape[1] - side + 1) // 2 + 1
        pooled = x[:, : 2 * length : 2].copy(order="K")
        for offset in range(1, side):
            shifted = x[:, offset : offset + 2 * length : 2]
            part = pooled[:, : shifted.shape[1]]
            np.maximum(part, shifted, out=part)
        x = pooled.swapaxes(1, 2)
    return x


@cache
def _layers(name: str, *, hidden: int) -> tuple[_Layer, ...]:
    import joblib
    import lz4.frame  # type: ignore[import-untyped]

    # Given the file itself, joblib closes it under an LZ4 reader that it leaves open. That reader
    # then fails in the garbage collector, which prints a traceback.
    file = distribution("mtcnn").locate_file(f"mtcnn/assets/weights/{name}.lz4")
    weights = joblib.load(io.BytesIO(lz4.frame.decompress(file.read_bytes())))
    weights[0] = weights[0].sum(axis=2, keepdims=True)  # Grey is equal red, green and blue.
    layers: list[_Layer] = []
    while weights:
        kernel, bias = weights.pop(0), weights.pop(0)
        if kernel.ndim == 2:  # A dense layer is a convolution over its whole input, x first.
            inputs = len(layers[min(len(layers), hidden) - 1].bias)
            side = round((len(kernel) / inputs) ** 0.5)
            kernel = kernel.reshape(side, side, inputs, -1).swapaxes(0, 1).copy()
        layers.append(_Layer(kernel, bias, weights.pop(0) if len(layers) < hidden else None))
    return tuple(layers)
