"""Chooses the square crops, or frames, of a photo that a face model should see."""

import math

import numpy as np
from PIL import Image

from evenhand.service.inputs import detector
from evenhand.service.inputs.allowance import claim
from evenhand.service.inputs.picture_memory import depth
from evenhand.service.inputs.pictures import Photo

Frame = tuple[float, float, float, float]
"""Left, top, right and bottom, as shares of the photo's width and height."""

WHOLE: Frame = (0, 0, 1, 1)

SEARCH_SIDE = 600
"""The shorter side, in pixels, that is enough for most photos."""
MIN_FACE = 20

_SEARCHES = ((8, 0.0), (20, 0.0), (60, 1.25))
"""How many of the smallest faces fit across the photo, and the margin added to their logit.

A search costs about seven times the one before, so the next runs only if this one found no face
or found one near its own limit.
"""

_MAX_CROP_ASPECT = 1.5
_SURE_CROP_LOGIT, _POSSIBLE_CROP_LOGIT = 0.0, -1.5
_MIN_CROP_FILL = 0.75
_PER_WIDTH, _PER_HEIGHT = 0.88, 0.28
"""The side of FER2013's frame from the detector's box, by least squares on validation faces."""


def frames(photo: Photo, *, main_only: bool = False) -> tuple[Photo, list[Frame]]:
    """A frame for each face, largest first, and the photo in as much detail as the search took.

    A picture that is already a cropped face keeps the frame that it came with.
    """
    logit, filled = -math.inf, 0.0
    if max(photo.size) <= _MAX_CROP_ASPECT * min(photo.size):
        logit, filled = detector.as_one_face(_grey(photo))
    if logit > _SURE_CROP_LOGIT and filled > _MIN_CROP_FILL:
        return photo, [WHOLE]

    found: list[Frame] = []
    for across, margin in _SEARCHES if main_only else _SEARCHES[1:]:
        photo = photo.with_side(across * MIN_FACE)
        new = _search(photo, across, margin=margin)
        found += [frame for frame in new if not any(_contains_centre(old, frame) for old in found)]
        found = sorted(found, key=_area, reverse=True)[: detector.MAX_FACES]
        is_exhausted = math.prod(photo.size) < (1.2 * across * MIN_FACE) ** 2
        if is_exhausted or (found and _area(found[0 if main_only else -1]) > (2 / across) ** 2):
            break
    return photo, found or ([WHOLE] if logit > _POSSIBLE_CROP_LOGIT else [])


def _search(photo: Photo, across: int, *, margin: float) -> list[Frame]:
    picture = photo.picture
    pixels = picture.width * picture.height
    smallest = max(MIN_FACE, math.sqrt(pixels) / across)
    held = pixels * (depth(picture.mode) + 1)
    claim(held + detector.memory_needed(picture.size, smallest=smallest))
    grey = _grey(photo)
    boxes = detector.detect(grey, smallest=smallest, margin=margin)
    sides = (boxes[:, 2:] - boxes[:, :2]) @ [[_PER_WIDTH], [_PER_HEIGHT]]
    sides = sides.clip(1, min(grey.size))
    corners = ((boxes[:, :2] + boxes[:, 2:] - sides) / 2).clip(0, grey.size - sides)
    shares = (np.hstack([corners, corners + sides]) / np.tile(grey.size, 2)).clip(0, 1)
    return sorted(map(tuple, shares.tolist()), key=_area, reverse=True)


def _grey(photo: Photo) -> Image.Image:
    return photo.picture if photo.picture.mode == "L" else photo.picture.convert("L")


def _area(frame: Frame) -> float:
    left, top, right, bottom = frame
    return (right - left) * (bottom - top)


def _contains_centre(outer: Frame, inner: Frame) -> bool:
    x, y = (inner[0] + inner[2]) / 2, (inner[1] + inner[3]) / 2
    return outer[0] <= x <= outer[2] and outer[1] <= y <= outer[3]
