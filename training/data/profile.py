"""Profiles a data set in one pass: each item's digest, descriptor, brightness and readability.

Items are decoded in one fixed way, whatever the model takes, so that `audit`, `train`, `evaluate`
and `gate` agree on the duplicates and on the split.
"""

import hashlib
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from evenhand.core.categorical import Categorical
from evenhand.core.errors import BadInput
from evenhand.service.inputs.kinds import ImageInput, InputSpec, SpeechInput, TextInput
from evenhand.training.data.dataset import Dataset, Kind
from evenhand.training.data.examples import decode_chunks
from evenhand.training.data.similarity import (
    DESCRIPTOR_SIZE,
    Descriptors,
    image_descriptors,
    text_descriptors,
)


@dataclass(frozen=True, slots=True)
class DataProfile:
    """What was measured of each item of a data set, with one row for each item."""

    digests: NDArray[np.uint64]
    """Equal for exact duplicates: the same pixels, sound or words. 0 for a refused item."""
    descriptors: Descriptors
    usable: NDArray[np.bool_]
    measured: Mapping[str, Categorical]
    """The groups that the decoder measures."""
    brightness: NDArray[np.float32]
    """A picture's mean grey level, from 0 to 255."""
    refusals: Mapping[int, BadInput]

    @property
    def readable(self) -> NDArray[np.bool_]:
        return np.asarray(self.digests != 0)


def canonical_input(kind: Kind) -> InputSpec:
    if kind == "image":
        return ImageInput(height=48, width=48, channels=3)
    return SpeechInput() if kind == "speech" else TextInput()


def profile_dataset(dataset: Dataset) -> DataProfile:
    digests = np.zeros(len(dataset), np.uint64)
    descriptors = np.zeros((len(dataset), DESCRIPTOR_SIZE), np.float16)
    usable = np.zeros(len(dataset), bool)
    brightness = np.zeros(len(dataset), np.float32)
    measured: dict[str, list[str | None]] = {}
    refusals: dict[int, BadInput] = {}
    start = 0
    for chunk in decode_chunks(dataset, canonical_input(dataset.kind), title="Comparing"):
        rows, arrays = [], []
        for row, item in enumerate(chunk, start):
            if isinstance(item, BadInput):
                refusals[row] = item
                continue
            rows.append(row)
            arrays.append(item.array)
            usable[row] = item.usable
            for attribute, group in item.groups:
                if attribute not in measured:
                    measured[attribute] = [None] * len(dataset)
                measured[attribute][row] = group
        start += len(chunk)
        if dataset.kind == "text":
            texts = [_normalised_text(dataset.read(row)) for row in rows]
            digests[rows] = [_digest(text.encode()) for text in texts]
            descriptors[rows] = text_descriptors([re.sub(r"[.,!?'\"]", "", text) for text in texts])
        elif rows:
            digests[rows] = [_digest(array.tobytes()) for array in arrays]
            descriptors[rows] = image_descriptors(arrays)
            brightness[rows] = np.stack(arrays).reshape(len(rows), -1).mean(1, np.float32)
    columns = {attribute: Categorical.of(cells) for attribute, cells in measured.items()}
    return DataProfile(digests, descriptors, usable, columns, brightness, refusals)


def _normalised_text(text: bytes) -> str:
    return " ".join(unicodedata.normalize("NFKC", text.decode(errors="replace")).casefold().split())


def _digest(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8]) or 1
