"""Descriptors of items, and a search for the pairs of them with a high cosine similarity.

A picture's descriptor is its 12×12 lowest DCT coefficients, as in a perceptual hash. Each is
weighted by its frequency, so that edges count and not only the broad light and shade that all faces
share. Brightness, contrast, size and compression hardly move it. A spectrogram is described in the
same way, and a text by feature hashing of its character trigrams.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

DCT_SIDE = 12
DESCRIPTOR_SIZE = DCT_SIDE * DCT_SIDE
MIRROR = np.tile(np.array([1, -1], np.int8), DESCRIPTOR_SIZE // 2)
"""Multiplying a picture's descriptor by this gives that of its mirror image."""

Descriptors = NDArray[np.float16]
BITS = 512
PERMUTATIONS = 64
WINDOW = 6
BLOCK = 16_384

SimilarPairs = tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.float32]]


def image_descriptors(arrays: Sequence[NDArray[Any]]) -> Descriptors:
    planes = np.stack(arrays).astype(np.float32)
    planes = planes.reshape(*planes.shape[:3], -1).mean(axis=3)
    frequencies = _dct_basis(planes.shape[1]) @ planes @ _dct_basis(planes.shape[2]).T
    return _unit_length(
        (frequencies * np.hypot(*np.mgrid[:DCT_SIDE, :DCT_SIDE])).reshape(-1, DESCRIPTOR_SIZE)
    )


def text_descriptors(texts: Sequence[str]) -> Descriptors:
    counts = np.zeros((len(texts), DESCRIPTOR_SIZE))
    for row, text in enumerate(texts):
        points = np.frombuffer(f" {text} ".encode("utf-32-le"), np.uint32).astype(np.uint64)
        trigrams = np.unique(points[:-2] << 42 | points[1:-1] << 21 | points[2:])
        hashed = (trigrams * np.uint64(0x9E3779B97F4A7C15) >> 40).astype(np.int64)
        counts[row] = np.bincount(
            (hashed >> 1) % DESCRIPTOR_SIZE, (hashed & 1) * 2 - 1, DESCRIPTOR_SIZE
        )
    return _unit_length(counts)


def _dct_basis(length: int) -> NDArray[np.float32]:
    angles = np.outer(np.arange(DCT_SIDE), np.arange(length) + 0.5) * np.pi / length
    basis = np.cos(angles) / length
    basis[1:] *= np.sqrt(2)
    return np.asarray(basis, np.float32)


def _unit_length(vectors: NDArray[Any]) -> Descriptors:
    """A flat picture has no direction, so it keeps a length near zero and matches nothing."""
    lengths = np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 0.1)
    return np.asarray(vectors / lengths, np.float16)


def similar_pairs(descriptors: Descriptors, *, min_cosine: float) -> SimilarPairs:
    """Two rows and their cosine, for the pairs whose cosine is at least `min_cosine`.

    This is locality-sensitive hashing (SimHash, Charikar 2002). Each descriptor becomes 512 bits,
    one for its side of each random plane. Similar descriptors share most bits, so they land near
    each other when the rows are sorted by a run of those bits. Each of several such orders compares
    a row with the few that follow it, which keeps the work at n log n however the data clumps.
    """
    first, second = np.divmod(
        _candidates(_simhashes(descriptors), min_cosine), max(len(descriptors), 1)
    )
    cosines = np.empty(len(first), np.float32)
    for start in range(0, len(first), BLOCK):
        block = slice(start, start + BLOCK)
        left, right = (descriptors[rows[block]].astype(np.float32) for rows in (first, second))
        cosines[block] = np.einsum("ij,ij->i", left, right)
    similar = cosines >= min_cosine
    return first[similar], second[similar], cosines[similar]


def _simhashes(descriptors: Descriptors) -> NDArray[np.uint8]:
    planes = np.random.default_rng(0).standard_normal((DESCRIPTOR_SIZE, BITS), np.float32)
    hashes = np.empty((len(descriptors), BITS // 8), np.uint8)
    for start in range(0, len(descriptors), BLOCK):
        block = descriptors[start : start + BLOCK].astype(np.float32)
        hashes[start : start + BLOCK] = np.packbits(block @ planes > 0, axis=1)
    return hashes


def _candidates(hashes: NDArray[np.uint8], min_cosine: float) -> NDArray[np.intp]:
    """Pairs, as `first * n + second`, whose Hamming distance is small enough to check."""
    share = np.arccos(min_cosine) / np.pi
    max_distance = BITS * share + 3 * np.sqrt(BITS * share * (1 - share))
    words = hashes.view(np.uint64)
    found = np.empty(0, np.intp)
    random = np.random.default_rng(0)
    for lead in range(PERMUTATIONS):
        key = np.take(hashes, [lead, *random.choice(BITS // 8, 3)], axis=1)
        order = np.argsort(key.view(">u4").ravel().astype(np.uint32))
        ordered = np.ascontiguousarray(np.take(words, order, axis=0).T)
        pairs = [found]
        for step in range(1, WINDOW + 1):
            distance = sum(
                np.bitwise_count(w[step:] ^ w[:-step]).astype(np.uint16) for w in ordered
            )
            close = np.flatnonzero(distance <= max_distance)
            left, right = order[close], order[close + step]
            pairs.append(np.minimum(left, right) * len(words) + np.maximum(left, right))
        found = np.concatenate(pairs)
        if lead % 8 == 7:
            found.sort()
            found = found[np.diff(found, prepend=-1) != 0]
    return found
