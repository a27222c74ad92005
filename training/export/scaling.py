"""The pixel normalisation that an imported network expects, and layers that apply it."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from evenhand.core.errors import BadInput
from evenhand.training.backend import keras


@dataclass(frozen=True, slots=True)
class PixelScaling:
    """Normalises pixels of 0 to 255 as `(pixel - mean) / std`, overall or for each channel."""

    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    bgr: bool = False
    """Blue comes first, as in OpenCV; `mean` and `std` are then in that order too."""

    @classmethod
    def named(cls, name: str) -> "PixelScaling":
        """One of `NAMED_SCALINGS`, or `MEAN/STD` such as `129.4/65.1` or `124,116,104/58,57,57`."""
        return NAMED_SCALINGS.get(name.casefold()) or cls._parsed(name)

    @classmethod
    def _parsed(cls, text: str) -> Self:
        try:
            mean, std = (tuple(map(float, part.split(","))) for part in text.split("/"))
            if all(map(math.isfinite, mean + std)) and min(std) > 0:
                return cls(mean, std)
        except ValueError:
            pass
        raise BadInput(
            f"--scale {text}: give {', '.join(NAMED_SCALINGS)}, or MEAN/STD such as 129.4/65.1"
        )

    def suits(self, channels: int) -> bool:
        return {len(self.mean), len(self.std)} <= {1, channels} and (channels == 3 or not self.bgr)

    def __call__(self, pixels: Any) -> Any:
        if self.bgr:
            pixels = keras.ops.take(pixels, np.array([2, 1, 0], np.int32), axis=-1)
        if (self.mean, self.std) == ((0,), (1,)):
            return pixels
        mean, std = np.broadcast_arrays(self.mean, self.std)
        return keras.layers.Rescaling((1 / std).tolist(), (-mean / std).tolist())(pixels)


NAMED_SCALINGS = {
    "raw": PixelScaling(),
    "unit": PixelScaling(std=(255,)),
    "signed": PixelScaling((127.5,), (127.5,)),
    "torch": PixelScaling((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
    "caffe": PixelScaling((103.939, 116.779, 123.68), bgr=True),
}
"""0 to 255, 0 to 1, -1 to 1, and the two ImageNet modes of `keras.applications`."""
