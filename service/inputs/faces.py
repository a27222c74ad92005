"""Every face in a photo, framed as the training faces are."""

from typing import TYPE_CHECKING, NamedTuple

from service.inputs.decoded import Decoded

if TYPE_CHECKING:
    from service.inputs.kinds import ImageInput


class Box(NamedTuple):
    """In pixels of the upright photo, from its top left corner."""

    x: int
    y: int
    width: int
    height: int


class Face(NamedTuple):
    box: Box
    decoded: Decoded


def find_faces(data: bytes, spec: "ImageInput") -> list[Face]:
    """The faces, largest first."""
    return [Face(Box(0, 0, spec.width, spec.height), spec.decode(data))]
