"""Finds every face in a photo, and crops each as the training faces are cropped."""

from typing import NamedTuple

from evenhand.service.inputs import framing, image
from evenhand.service.inputs.decoded import Decoded
from evenhand.service.inputs.kinds import ImageInput


class FaceBox(NamedTuple):
    """A face's bounding box, in pixels of the upright photo from its top left corner."""

    x: int
    y: int
    width: int
    height: int


class Face(NamedTuple):
    """A face found in a photo: where it is, and its crop as the network takes it."""

    box: FaceBox
    decoded: Decoded


def find_faces(data: bytes, spec: ImageInput) -> list[Face]:
    photo, frames = framing.frames(image.read(data, spec, side=framing.SEARCH_SIDE))
    width, height = photo.size
    faces = []
    for frame, decoded in zip(frames, image.cut(photo, frames, spec), strict=True):
        left, top, right, bottom = frame
        x, y = round(left * width), round(top * height)
        box = FaceBox(x, y, round(right * width) - x, round(bottom * height) - y)
        faces.append(Face(box, decoded))
    return [face for face in faces if face.decoded.usable]
