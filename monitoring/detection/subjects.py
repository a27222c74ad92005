"""Rows of one subject are not independent evidence, so the tests count only some of them."""

import numpy as np
from numpy.typing import NDArray

from evenhand.core.prediction_log import PredictionLog

type Keys = NDArray[np.uint64]

TABLE_SIZE = 1 << 14
SLOTS_PER_BLOCK = 10
ROWS_PER_SLOT = 200
"""Stands in for `subject_seconds` where rows have no time."""


class SubjectSampler:
    """Thins each subject's rows, so that correlated rows are not counted as independent.

    A subject counts once in its first five minutes, and then once every 30 seconds. So a person's
    video is one row, and a fixed camera is still monitored.

    In detail, time is cut into slots of `slot_seconds`, and those into blocks of ten. A row counts
    if it is its subject's first for over a block; or, if the subject was also there two blocks ago,
    its first in the slot. What has been seen is kept in a hash table of fixed size: a subject that
    is pushed out of it is a tiny part of the traffic.
    """

    def __init__(self, slot_seconds: float) -> None:
        self._seconds = slot_seconds
        self._seen: Keys = np.zeros(TABLE_SIZE, np.uint64)

    def sample(self, log: PredictionLog, rows: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Record these rows, given their numbers, and return which of them count.

        If they have labels, each true class of a subject is sampled separately.
        """
        counted = np.ones(len(log), np.bool_)
        if log.subject is None or not log.subject.any():
            return counted
        named = log.subject != 0
        slot, block, last_block, block_before = self._keys(log, rows)[:, named]
        blocks = np.unique(block)

        def known(keys: Keys) -> NDArray[np.bool_]:
            here = blocks[np.searchsorted(blocks, keys) % len(blocks)] == keys
            return np.asarray(here | (self._seen[keys % TABLE_SIZE] == keys))

        arrives = self._first(block) & ~known(last_block)
        counted[named] = np.where(known(block_before), self._first(slot), arrives)
        for keys in (slot, block):
            self._seen[keys % TABLE_SIZE] = keys
        return counted

    def forget(self, log: PredictionLog, rows: NDArray[np.int64]) -> None:
        """Let the subjects of these rows count again, as a corrected label must."""
        if log.subject is not None:
            self._seen[self._keys(log, rows)[:2, log.subject != 0] % TABLE_SIZE] = 0

    def state(self) -> Keys:
        return self._seen.copy()

    def restore(self, state: Keys) -> None:
        self._seen = state.copy()

    def _first(self, keys: Keys) -> NDArray[np.bool_]:
        first = np.zeros(len(keys), np.bool_)
        first[np.unique(keys, return_index=True)[1]] = True
        return np.asarray(first & (self._seen[keys % TABLE_SIZE] != keys))

    def _keys(self, log: PredictionLog, rows: NDArray[np.int64]) -> Keys:
        """Hashes of each row's subject with its slot, its block and the two blocks before."""
        assert log.subject is not None
        subject_hash = _hash(log.subject)
        clock = rows / ROWS_PER_SLOT
        if log.time is not None:
            clock = np.where(np.isfinite(log.time), log.time / self._seconds, clock)
        # Each subject has its own phase, so that cameras are not all sampled at once.
        slot = (clock + subject_hash % 1024 * (SLOTS_PER_BLOCK / 1024)).astype(np.int64)
        block = slot // SLOTS_PER_BLOCK
        if log.label is not None:
            subject_hash = _hash(subject_hash + log.label.astype(np.uint64))
        spans = np.stack([2 * slot + 1, 2 * block, 2 * block - 2, 2 * block - 4])
        return _hash(subject_hash + spans.view(np.uint64))


def _hash(keys: Keys) -> Keys:
    """SplitMix64's finaliser."""
    keys = (keys ^ (keys >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> 27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(keys ^ (keys >> 31), np.uint64)
