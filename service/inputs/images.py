"""From a picture file to the pixels that a network takes."""

from typing import TYPE_CHECKING

import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import Image

from service.inputs.decoded import Decoded
from service.inputs.lighting import equalised, measure
from service.inputs.pictures import read_picture

if TYPE_CHECKING:
    from service.inputs.kinds import ImageInput

QUICK_BYTES = 32_768


def decode(data: bytes, spec: "ImageInput") -> Decoded:
    if is_quick(data, spec):
        try:
            colours = "GRAY" if spec.channels == 1 else "RGB"
            return _finish(simplejpeg.decode_jpeg(data, colours), spec)
        except ValueError:
            pass  # Pillow reads past more kinds of damage, and names the rest.
    mode = "L" if spec.channels == 1 else "RGB"
    return fit(read_picture(data, mode=mode, side=4 * max(spec.height, spec.width)), spec)


def is_quick(data: bytes, spec: "ImageInput") -> bool:
    """Whether this is a small JPEG that already has the model's size and needs no turning."""
    if len(data) > QUICK_BYTES or data[:2] != b"\xff\xd8" or b"Exif" in data:
        return False
    try:
        height, width, colours, _ = simplejpeg.decode_jpeg_header(data)
    except (ValueError, KeyError):
        return False
    return height == spec.height and width == spec.width and colours in ("Gray", "YCbCr")


def fit(picture: Image.Image, spec: "ImageInput") -> Decoded:
    resized = picture.resize((spec.width, spec.height), Image.Resampling.BICUBIC, reducing_gap=3)
    return _finish(np.asarray(resized).reshape(spec.shape), spec)


def _finish(pixels: NDArray[np.uint8], spec: "ImageInput") -> Decoded:
    decoded = measure(pixels)
    if spec.equalise and decoded.usable:
        return decoded._replace(array=equalised(pixels))
    return decoded
