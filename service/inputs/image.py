"""The image decoder: from a picture file to the pixels that a network takes."""

import math
import struct
from functools import lru_cache

import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import Image

from evenhand.core.errors import Unusable
from evenhand.service.inputs import framing
from evenhand.service.inputs.allowance import claim
from evenhand.service.inputs.decoded import Decoded
from evenhand.service.inputs.kinds import ImageInput
from evenhand.service.inputs.lighting import equalised, measure
from evenhand.service.inputs.picture_memory import depth
from evenhand.service.inputs.pictures import Photo

QUICK_BYTES = 32_768
QUICK_PIXELS = 128 * 128
_PACKED_PNG_METADATA = b"zTXt", b"iTXt", b"iCCP"

MAX_THUMBNAIL = 1.5
"""A picture up to this many times the model's size is never taken for a scene."""
MIN_SCENE = 73
"""Nor, however small the model's input, is one whose longer side is under this."""


def decode(data: bytes, spec: ImageInput) -> Decoded:
    if _is_model_sized_jpeg(data, spec):
        try:
            colours = "GRAY" if spec.channels == 1 else "RGB"
            return _measured(simplejpeg.decode_jpeg(data, colours), spec)
        except ValueError:
            pass  # Pillow reads past more kinds of damage, and names the rest.
    photo = read(data, spec, side=framing.SEARCH_SIDE if spec.faces else 0)
    width, height = photo.size
    is_thumbnail = max(width / spec.width, height / spec.height) <= MAX_THUMBNAIL
    if not spec.faces or is_thumbnail or max(width, height) < MIN_SCENE:
        return _resized(photo.picture, framing.WHOLE, spec)
    photo, frames = framing.frames(photo, main_only=True)
    (main,) = cut(photo, frames[:1] or [framing.WHOLE], spec)
    if frames or not main.usable:
        return main
    raise Unusable("no face was found in the picture, and this model reads faces", code="no_face")


def is_quick(data: bytes, spec: ImageInput) -> bool:
    """Whether this is a small JPEG or PNG that already has the model's size."""
    return _is_model_sized_jpeg(data, spec) or (
        _is_small(data, spec)
        and data[12:24] == struct.pack(">4sII", b"IHDR", spec.width, spec.height)
        and data.startswith(b"\x89PNG")
        and data.count(b"IHDR") == 1
        and not any(chunk in data for chunk in _PACKED_PNG_METADATA)
    )


def _is_small(data: bytes, spec: ImageInput) -> bool:
    return len(data) <= QUICK_BYTES and spec.height * spec.width <= QUICK_PIXELS


def _is_model_sized_jpeg(data: bytes, spec: ImageInput) -> bool:
    return _is_small(data, spec) and _plain_jpeg_size(data) == (spec.height, spec.width)


@lru_cache(maxsize=1)  # `is_quick` and `decode` ask in turn
def _plain_jpeg_size(data: bytes) -> tuple[int, int] | None:
    if data[:2] != b"\xff\xd8" or b"\xff\xe1" in data:
        return None  # FF E1 opens the EXIF and XMP segments, which hold any orientation.
    try:
        height, width, colours, _ = simplejpeg.decode_jpeg_header(data)
    except (ValueError, KeyError):
        return None
    return (height, width) if colours in ("Gray", "YCbCr") else None


def read(data: bytes, spec: ImageInput, *, side: int) -> Photo:
    mode = "L" if spec.channels == 1 else "RGB"
    return Photo.read(data, mode=mode, side=max(side, 3 * spec.height, 3 * spec.width))


def cut(photo: Photo, frames: list[framing.Frame], spec: ImageInput) -> list[Decoded]:
    """Each frame at the model's size, from enough of the photo's detail to fill the smallest."""
    narrowest = min((right - left for left, _, right, _ in frames), default=1) * photo.size[0]
    picture = photo.with_side(min(photo.size) * spec.width / narrowest).picture
    held = picture.width * picture.height * depth(picture.mode)
    claim(held + len(frames) * math.prod(spec.shape))
    return [_resized(picture, frame, spec) for frame in frames]


def _resized(picture: Image.Image, frame: framing.Frame, spec: ImageInput) -> Decoded:
    (left, top, right, bottom), (width, height) = frame, picture.size
    box = left * width, top * height, right * width, bottom * height
    resized = picture.resize((spec.width, spec.height), Image.Resampling.LANCZOS, box, 3)
    return _measured(np.asarray(resized).reshape(spec.shape), spec)


def _measured(pixels: NDArray[np.uint8], spec: ImageInput) -> Decoded:
    decoded = measure(pixels)
    if spec.equalise and decoded.usable:
        return decoded._replace(array=equalised(pixels))
    return decoded
