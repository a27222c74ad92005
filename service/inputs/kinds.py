"""The kinds of input. A model's manifest holds one; training and serving decode with it."""

import importlib
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from service.inputs.decoded import Decoded

if TYPE_CHECKING:
    from service.inputs.faces import Face

__all__ = ["Decoded", "ImageInput", "InputSpec", "SpeechInput", "TextInput"]


class _Input(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: str

    def decode(self, data: bytes) -> Decoded:
        """A file as the network takes it. Whatever is refused raises `BadInput`."""
        decoded: Decoded = _decoder(self.kind).decode(data, self)
        return decoded

    def is_quick(self, data: bytes) -> bool:
        """Whether `decode` takes about a millisecond at most, and so may run on an event loop."""
        return bool(_decoder(self.kind).is_quick(data, self))

    def load_decoder(self) -> None:
        """Import now what the first `decode` would, so that a missing extra shows at the start."""
        _decoder(self.kind)


@cache
def _decoder(kind: str) -> Any:
    """Each kind's module has `decode` and `is_quick`. A process imports only those that it uses."""
    return importlib.import_module(f"service.inputs.{kind}")


class ImageInput(_Input):
    """A picture, as upright 8-bit pixels of one size."""

    kind: Literal["image"] = "image"
    height: int = Field(48, ge=1, le=2048)
    width: int = Field(48, ge=1, le=2048)
    channels: Literal[1, 3] = 1
    equalise: bool = False
    faces: bool = False
    """The model reads cropped faces, so a whole scene is cut down to its main face."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.height, self.width, self.channels

    @property
    def dtype(self) -> np.dtype[np.uint8]:
        return np.dtype(np.uint8)

    def find_faces(self, data: bytes) -> list["Face"]:
        """The faces, largest first. A cropped face gives itself, and a blank frame gives none."""
        from service.inputs.faces import find_faces

        return find_faces(data, self)


class SpeechInput(_Input):
    """A clip of speech, as a log-mel spectrogram of fixed length."""

    kind: Literal["speech"] = "speech"
    frames: int = Field(192, ge=16, le=4096)
    bands: int = Field(64, ge=8, le=96)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.frames, self.bands, 1

    @property
    def dtype(self) -> np.dtype[np.uint8]:
        return np.dtype(np.uint8)


class TextInput(_Input):
    """UTF-8 text, as the ids of its words and pairs of words."""

    kind: Literal["text"] = "text"
    terms: int = Field(512, ge=1, le=65_536)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.terms,)

    @property
    def dtype(self) -> np.dtype[np.int32]:
        return np.dtype(np.int32)


InputSpec = Annotated[ImageInput | SpeechInput | TextInput, Field(discriminator="kind")]
