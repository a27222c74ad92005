"""Short vectors whose cosine says how alike two items are.

A picture's sketch is its 12×12 lowest cosine frequencies, each weighted by its frequency so that
edges count and not only the broad light and shade that all faces share. Brightness, contrast,
size and compression hardly move it. A spectrogram is sketched in the same way, and a text by
hashing its character trigrams.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

SIDE = 12
SIZE = SIDE * SIDE
MIRROR = np.tile(np.array([1, -1], np.int8), SIZE // 2)
"""Multiplying a picture's sketch by this gives the sketch of its mirror image."""

Sketches = NDArray[np.float16]


def sketch_planes(arrays: Sequence[NDArray[Any]]) -> Sketches:
    planes = np.stack(arrays).astype(np.float32)
    planes = planes.reshape(*planes.shape[:3], -1).mean(axis=3)
    frequencies = _cosines(planes.shape[1]) @ planes @ _cosines(planes.shape[2]).T
    return _unit((frequencies * np.hypot(*np.mgrid[:SIDE, :SIDE])).reshape(-1, SIZE))


def sketch_texts(texts: Sequence[str]) -> Sketches:
    counts = np.zeros((len(texts), SIZE))
    for row, text in enumerate(texts):
        points = np.frombuffer(f" {text} ".encode("utf-32-le"), np.uint32).astype(np.uint64)
        trigrams = np.unique(points[:-2] << 42 | points[1:-1] << 21 | points[2:])
        hashed = (trigrams * np.uint64(0x9E3779B97F4A7C15) >> 40).astype(np.int64)
        counts[row] = np.bincount((hashed >> 1) % SIZE, (hashed & 1) * 2 - 1, SIZE)
    return _unit(counts)


def _cosines(length: int) -> NDArray[np.float32]:
    angles = np.outer(np.arange(SIDE), np.arange(length) + 0.5) * np.pi / length
    basis = np.cos(angles) / length
    basis[1:] *= np.sqrt(2)
    return np.asarray(basis, np.float32)


def _unit(vectors: NDArray[Any]) -> Sketches:
    """A flat picture has no direction, so it keeps a length near zero and matches nothing."""
    lengths = np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 0.1)
    return np.asarray(vectors / lengths, np.float16)
