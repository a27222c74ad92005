"""Reads picture files as upright 8-bit pixels, decoded no larger than they are needed."""

import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import numpy as np
from PIL import ExifTags, Image, TiffImagePlugin, UnidentifiedImageError

from evenhand.core.errors import BadInput, TooLarge, Unreadable
from evenhand.service.inputs.picture_memory import PictureFile

MAX_IMAGE_BYTES = 64 * 2**20
MAX_PIXELS = 80_000_000
MAX_SIDE = 30_000
MAX_JPEG_SCANS = 100
"""A progressive JPEG has about ten. Each costs a pass over the picture, however short it is."""

FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF")
_HEIC_BRANDS = {b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"hevm", b"hevs"}
_AVIF_BRANDS = {b"avif", b"avis"}

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class HeicExtraMissing(Unreadable):
    """The picture is HEIC, and the optional library that decodes HEIC is not installed."""


@dataclass(frozen=True, slots=True)
class Photo:
    """An upright picture that can be decoded again with more of its detail."""

    data: bytes
    picture: Image.Image
    size: tuple[int, int]
    """Upright, at full resolution."""

    @classmethod
    def read(cls, data: bytes, *, mode: str, side: float | None = None) -> "Photo":
        """In mode `L` or `RGB`. A JPEG may shrink until its shorter side is `side` pixels."""
        with _as_bad_input():
            image, file = _open(data)
            width, height = image.size
            if side:
                scale = side / min(width, height)
                image.draft(mode, (math.ceil(width * scale), math.ceil(height * scale)))
            shrunk = image.size != (width, height)
            file.claim_pixels(image, (width, height), mode)
            picture = _flattened(image, data, mode)
            orientation = _orientation(image)
            if orientation in _UPRIGHT:
                picture = picture.transpose(_UPRIGHT[orientation])
        if not shrunk:
            return cls(data, picture, picture.size)
        return cls(
            data, picture, (height, width) if orientation in (5, 6, 7, 8) else (width, height)
        )

    def with_side(self, side: float) -> "Photo":
        """The photo with a shorter side of at least `side` pixels, or with all that it has."""
        if min(self.picture.size) >= min(side, *self.size):
            return self
        return self.read(self.data, mode=self.picture.mode, side=side)


def read_picture(data: bytes, *, mode: str, side: int | None = None) -> Image.Image:
    return Photo.read(data, mode=mode, side=side).picture


def _open(data: bytes) -> tuple[Image.Image, PictureFile]:
    """Read the header, and refuse what is past a limit before any pixel is decoded."""
    if not data:
        raise BadInput("the file is empty", code="empty")
    if len(data) > MAX_IMAGE_BYTES:
        raise TooLarge(f"the picture is over the limit of {MAX_IMAGE_BYTES // 2**20} MiB")
    file = PictureFile(data)
    image = Image.open(file, formats=_formats_to_try(data))
    if image.width * image.height > MAX_PIXELS or max(image.size) > MAX_SIDE:
        raise Image.DecompressionBombError
    if image.format in ("JPEG", "MPO") and _scans(data) > MAX_JPEG_SCANS:
        raise TooLarge(f"the JPEG is over the limit of {MAX_JPEG_SCANS} scans")
    if image.mode in ("I", "F"):
        raise Unreadable(
            "the picture has signed or 32-bit levels of unknown range: use 8 or 16 bits"
        )
    return image, file


def _scans(jpeg: bytes) -> int:
    """`jpeg.count(b"\\xff\\xda\\0")`, in a quarter of the time."""
    codes = np.frombuffer(jpeg, np.uint8)
    is_mark = codes[1:-1] == 0xDA
    if np.count_nonzero(is_mark) > len(jpeg) // 32:  # their indices would be larger than the file
        return jpeg.count(b"\xff\xda\0")
    marks = np.flatnonzero(is_mark)
    return int(np.count_nonzero((codes[marks] == 0xFF) & (codes[marks + 2] == 0)))


def _formats_to_try(data: bytes) -> tuple[str, ...]:
    """HEIC and AVIF share a container, whose first box lists the file's formats as "brands"."""
    if data[4:8] != b"ftyp":
        return FORMATS
    if _register_heif_plugin():
        return "HEIF", "AVIF"
    brands = {data[at : at + 4] for at in range(8, min(int.from_bytes(data[:4]), 256), 4)}
    if brands & _HEIC_BRANDS and not brands & _AVIF_BRANDS:
        raise HeicExtraMissing(
            "the picture is HEIC. Convert it to JPEG, or install Evenhand with its heic extra"
            ' (in a checkout: pip install ".[heic]")'
        )
    return ("AVIF",)


@cache
def _register_heif_plugin() -> bool:
    """Teach Pillow to read HEIC, and say whether the library for that is installed."""
    try:
        import pillow_heif
    except ModuleNotFoundError:
        return False
    pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
    return True


def _orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, ValueError, TypeError, struct.error):
        return 1  # Viewers too show a picture with damaged metadata as it is stored.


def _flattened(image: Image.Image, data: bytes, mode: str) -> Image.Image:
    """Eight bits a channel, with whatever is transparent laid on white."""
    image.load()
    key = image.info.get("transparency")
    if image.mode.startswith("I;16"):  # Pillow's own conversion clips at level 255 of 65,535.
        is_tiff = isinstance(image, TiffImagePlugin.TiffImageFile)
        bits = image.getexif()[ExifTags.Base.BitsPerSample] if is_tiff else 16
        deep = np.asarray(image)
        levels = (deep >> (bits - 8)).astype(np.uint8)
        if key is not None:
            levels[deep == key] = 255
        image = Image.fromarray(levels)
    elif image.has_transparency_data:
        if image.format == "PNG" and image.mode == "L" and key:  # Pillow scales all but the key.
            image.info["transparency"] = key * 255 // (2 ** data[24] - 1)
        image = image if image.mode == "RGBA" else image.convert("RGBA")
        background = Image.new("RGB", image.size, "white")
        background.paste(image, mask=image)
        image = background
    elif image.mode == "LAB":  # Pillow converts this to RGB only.
        image = image.convert("RGB")
    return image if image.mode == mode else image.convert(mode)


@contextmanager
def _as_bad_input() -> Iterator[None]:
    try:
        yield
    except BadInput:
        raise
    except Image.DecompressionBombError:
        raise TooLarge(
            f"the picture is over the limit of {MAX_PIXELS:,} pixels, or {MAX_SIDE:,} a side"
        ) from None
    except UnidentifiedImageError:
        raise Unreadable(
            "the file is not a JPEG, PNG, WebP, BMP, GIF, TIFF, HEIC or AVIF picture"
        ) from None
    except Exception as error:  # Pillow's readers raise a dozen types for a damaged file.
        raise Unreadable("the picture is damaged or cut short") from error
