"""Picture files as upright 8-bit pixels, decoded no larger than they are needed."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from monitoring.errors import BadInput, TooLarge, Unreadable

MAX_IMAGE_BYTES = 64 * 2**20
MAX_PIXELS = 80_000_000
MAX_SIDE = 30_000

FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF")

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def read_picture(data: bytes, *, mode: str, side: int | None = None) -> Image.Image:
    """The upright picture in mode `L` or `RGB`; a JPEG may shrink to `side` on its shorter side."""
    with _faults_explained():
        image = _open(data)
        if side:
            scale = side / min(image.size)
            image.draft(mode, (math.ceil(image.width * scale), math.ceil(image.height * scale)))
        image.load()
        turn = _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
        image = _flatten(image, mode)
        return image if turn is None else image.transpose(turn)


def _open(data: bytes) -> Image.Image:
    if not data:
        raise BadInput("the file is empty", code="empty")
    if len(data) > MAX_IMAGE_BYTES:
        raise TooLarge(f"the picture is over the limit of {MAX_IMAGE_BYTES // 2**20} MiB")
    image = Image.open(io.BytesIO(data), formats=_heif() if data[4:8] == b"ftyp" else FORMATS)
    if image.width * image.height > MAX_PIXELS or max(image.size) > MAX_SIDE:
        raise Image.DecompressionBombError
    return image


@cache
def _heif() -> tuple[str]:
    import pi_heif

    pi_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
    return ("HEIF",)


def _flatten(image: Image.Image, mode: str) -> Image.Image:
    if image.mode.startswith("I;16"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = image.convert("RGBA")
        paper = Image.new("RGB", image.size, "white")
        paper.paste(image, mask=image)
        image = paper
    return image if image.mode == mode else image.convert(mode)


@contextmanager
def _faults_explained() -> Iterator[None]:
    try:
        yield
    except (BadInput, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise TooLarge(
            f"the picture is over the limit of {MAX_PIXELS:,} pixels, or {MAX_SIDE:,} a side"
        ) from None
    except UnidentifiedImageError:
        raise Unreadable(
            "the file is not a JPEG, PNG, WebP, BMP, GIF, TIFF or HEIC picture"
        ) from None
    except Exception as error:  # Pillow's readers raise a dozen types for a damaged file.
        raise Unreadable("the picture is damaged or cut short") from error
