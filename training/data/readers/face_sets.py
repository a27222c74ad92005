"""The special rules of two public face sets' tables, FER2013 and AffectNet.

Kaggle's fer2013.csv holds each picture in a `pixels` cell. AffectNet's lists give a box around each
face. Both number their classes; these get the names that the bundled model uses.
"""

import io
import math
import os
import tempfile
import weakref

import numpy as np
from PIL import Image

from evenhand.core.errors import Unreadable
from evenhand.core.names import name_key
from evenhand.service.inputs.pictures import read_picture

FER2013 = ("angry", "disgust", "fear", "happy", "sad", "surprise", "neutral")
EXPRESSIONS = ("neutral", "happy", "sad", "surprise", "fear", "disgust", "angry", "contempt")
AFFECTNET = (*EXPRESSIONS, "", "", "")
"""8 is "none", 9 "uncertain" and 10 "no face", which are not expressions."""
BOX_COLUMNS = ("face_x", "face_y", "face_width", "face_height")


def name_numbered_classes(labels: list[str], names: tuple[str, ...]) -> list[str]:
    """The labels as names, if every one is such a number."""
    by_number = {"": ""} | {str(number): name for number, name in enumerate(names)}
    keys = list(map(name_key, labels))
    return [by_number[key] for key in keys] if by_number.keys() >= set(keys) else labels


class PixelCells:
    """Holds FER2013's `pixels` cells in a temporary file, and gives each as a picture."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def add(self, cell: str) -> str:
        start = self._file.tell()
        return f"{self._file.write(cell.encode())} {start}"

    def read(self, key: str) -> bytes:
        size, start = map(int, key.split())
        try:
            levels = np.fromstring(os.pread(self._file.fileno(), size, start), np.int32, sep=" ")
        except ValueError:
            raise Unreadable("the pixels are not whole numbers with spaces between") from None
        side = math.isqrt(len(levels))
        if side < 2 or side * side != len(levels) or levels.min() < 0 or levels.max() > 255:
            raise Unreadable(f"the {len(levels):,} pixels are not a square of levels 0 to 255")
        return _bitmap(Image.fromarray(levels.astype(np.uint8).reshape(side, side)))


def crop(data: bytes, box: list[str]) -> bytes:
    """The face in the box; the whole picture if the box is NULL or lies outside it."""
    if not all(cell.isdecimal() for cell in box):
        return data
    picture = read_picture(data, mode="RGB")
    x, y, width, height = map(int, box)
    right, bottom = min(x + width, picture.width), min(y + height, picture.height)
    return _bitmap(picture.crop((x, y, right, bottom))) if x < right and y < bottom else data


def _bitmap(picture: Image.Image) -> bytes:
    file = io.BytesIO()
    picture.save(file, "BMP")
    return file.getvalue()
