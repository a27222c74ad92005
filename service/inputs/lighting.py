"""Measures how a picture is lit and whether it is blank, and equalises its histogram."""

import numpy as np
from numpy.typing import NDArray

from evenhand.service.inputs.decoded import Decoded

DARK_BELOW = 80
BRIGHT_ABOVE = 175
BLANK_DEVIATION = 2.5
"""A frame whose grey levels have a smaller standard deviation holds only sensor noise."""

_DARK, _NORMAL, _BRIGHT = ((("lighting", name),) for name in ("dark", "normal", "bright"))
_LUMA = np.array([0.299, 0.587, 0.114])


def measure(pixels: NDArray[np.uint8]) -> Decoded:
    """Height by width by channels pixels, with their lighting group and whether they are usable."""
    grey = pixels.ravel().astype(np.float64) if pixels.shape[2] == 1 else (pixels @ _LUMA).ravel()
    mean = float(np.add.reduce(grey)) / len(grey)
    variance = float(grey.dot(grey)) / len(grey) - mean * mean
    lighting = _DARK if mean < DARK_BELOW else _BRIGHT if mean > BRIGHT_ABOVE else _NORMAL
    return Decoded(pixels, variance >= BLANK_DEVIATION**2, lighting)


def equalised(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Spread the levels evenly over 0 to 255. Channels share one curve, which keeps the hues."""
    counts = np.bincount(pixels.ravel(), minlength=256)
    midranks = counts.cumsum() - counts / 2
    curve: NDArray[np.uint8] = np.rint(midranks * (255 / pixels.size)).astype(np.uint8)
    return curve.take(pixels)
