"""The kinds of input. A model's manifest holds one, which gives its array's shape and type."""

from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field


class _Input(BaseModel):
    """What the specification of every kind of input shares."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: str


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
