"""Find the pairs of alike sketches without comparing all pairs.

Each sketch becomes 512 bits, the sides of random planes that it lies on (Charikar 2002). Alike
sketches share most bits, so they land near each other when the rows are sorted by a run of those
bits. Each of several such orders compares a row with the few that follow it, which keeps the work
at n log n however the data clumps.
"""

import numpy as np
from numpy.typing import NDArray

from evenhand.training.data.sketches import SIZE, Sketches

BITS = 512
ORDERS = 64
WINDOW = 6
BLOCK = 16_384

Pairs = tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.float32]]


def alike_pairs(sketches: Sketches, *, least: float) -> Pairs:
    """Two rows and their cosine, for pairs whose cosine is at least `least`."""
    first, second = np.divmod(_candidates(_signatures(sketches), least), max(len(sketches), 1))
    cosines = np.empty(len(first), np.float32)
    for start in range(0, len(first), BLOCK):
        block = slice(start, start + BLOCK)
        ours, theirs = (sketches[rows[block]].astype(np.float32) for rows in (first, second))
        cosines[block] = np.einsum("ij,ij->i", ours, theirs)
    alike = cosines >= least
    return first[alike], second[alike], cosines[alike]


def _signatures(sketches: Sketches) -> NDArray[np.uint8]:
    planes = np.random.default_rng(0).standard_normal((SIZE, BITS), np.float32)
    signatures = np.empty((len(sketches), BITS // 8), np.uint8)
    for start in range(0, len(sketches), BLOCK):
        block = sketches[start : start + BLOCK].astype(np.float32)
        signatures[start : start + BLOCK] = np.packbits(block @ planes > 0, axis=1)
    return signatures


def _candidates(signatures: NDArray[np.uint8], least: float) -> NDArray[np.intp]:
    """Pairs, as `first * n + second`, that differ in few enough bits to be worth a look."""
    share = np.arccos(least) / np.pi
    most_bits = BITS * share + 3 * np.sqrt(BITS * share * (1 - share))
    words = signatures.view(np.uint64)
    found = np.empty(0, np.intp)
    random = np.random.default_rng(0)
    for lead in range(ORDERS):
        key = np.take(signatures, [lead, *random.choice(BITS // 8, 3)], axis=1)
        order = np.argsort(key.view(">u4").ravel().astype(np.uint32))
        ordered = np.ascontiguousarray(np.take(words, order, axis=0).T)
        pairs = [found]
        for step in range(1, WINDOW + 1):
            apart = sum(np.bitwise_count(w[step:] ^ w[:-step]).astype(np.uint16) for w in ordered)
            close = np.flatnonzero(apart <= most_bits)
            ours, theirs = order[close], order[close + step]
            pairs.append(np.minimum(ours, theirs) * len(words) + np.maximum(ours, theirs))
        found = np.concatenate(pairs)
        if lead % 8 == 7:
            found.sort()
            found = found[np.diff(found, prepend=-1) != 0]
    return found
