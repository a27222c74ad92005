"""The index from the key of an input id or event id to the address of its latest row.

Keys are random, so a B-tree of them would rewrite a page for every row. They are kept instead
as sorted runs that merge as they double, as in a log-structured merge tree (O'Neil et al. 1996).
A run is cut into blocks by the keys' leading bits and has a Bloom filter, so a look-up reads one
block of the run that has the key, and seldom any other.
"""

import sqlite3
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
import orjson
from numpy.typing import NDArray

from evenhand.monitoring.ledger.checksums import corrected
from evenhand.monitoring.ledger.losses import Losses

type Pairs = NDArray[np.int64]
"""Rows of (key, address), sorted by key."""

BLOCK_KEYS = 200
RUN_KEYS = 1 << 19
"""Runs stop merging here, which bounds a merge's pause and lets old runs be dropped whole."""
FILTER_KEYS, FILTER_HASHES = 6, 5
"""The most keys to a 64-bit word, and the bits that each sets: under 2% false positives."""
_BLOCK_BITS = 20


class SortedRun(NamedTuple):
    """The metadata of one immutable sorted run of keys, which has `2 ** bits` blocks."""

    id: int
    size: int
    bits: int
    arrived: float
    """When its newest key arrived."""

    @property
    def filter_bits(self) -> int:
        return ((self.size - 1) // FILTER_KEYS).bit_length()

    @property
    def blocks(self) -> tuple[int, int]:
        return self.id << _BLOCK_BITS, (self.id + 1 << _BLOCK_BITS) - 1


class KeyIndex:
    """A log-structured merge tree in SQLite that maps keys to addresses."""

    def __init__(self, database: sqlite3.Connection, losses: Losses, *, ledger_bytes: int) -> None:
        self._database, self._losses = database, losses
        self._max_run_keys = min(RUN_KEYS, ledger_bytes // 256)
        runs = database.execute("SELECT id, size, bits, arrived FROM key_runs ORDER BY id")
        self._runs = [SortedRun(*run) for run in runs]
        self._filters: dict[int, NDArray[np.int64]] = {}
        self._used_filters: set[int] = set()

    def add(self, keys: NDArray[np.int64], addresses: NDArray[np.int64], *, now: float) -> None:
        """Insert keys. Of equal keys, the one added last wins."""
        if not len(keys):
            return
        pairs = np.stack([keys, addresses], axis=1)
        while self._runs and self._runs[-1].size <= min(
            2 * len(pairs), self._max_run_keys - len(pairs)
        ):
            pairs = np.concatenate([self._read(self._runs[-1]), pairs])
            now = max(now, self._runs[-1].arrived)
            self._drop(self._runs[-1])
        pairs = pairs.take(np.argsort(pairs[:, 0], kind="stable"), axis=0)
        self._write(pairs.compress(np.append(pairs[1:, 0] != pairs[:-1, 0], True), axis=0), now)

    def find(self, keys: NDArray[np.int64], *, since: float = 0) -> NDArray[np.int64]:
        """Addresses, 0 for a key that is not here. Keys added before `since` may be missed."""
        found, masks = np.zeros(len(keys), np.int64), _filter_masks(keys)
        for run in reversed(self._runs) if len(keys) else ():
            if run.arrived < since:
                continue
            likely = self._filter(run)[_leading_bits(keys, run.filter_bits)] & masks == masks
            candidates = np.flatnonzero(likely & (found == 0))
            if len(candidates) and len(pairs := self._read(run, wanted := keys[candidates])):
                places = np.minimum(np.searchsorted(pairs[:, 0], wanted), len(pairs) - 1)
                hit = pairs[places, 0] == wanted
                found[candidates[hit]] = pairs[places[hit], 1]
        return found

    def expire(self, *, before: float) -> None:
        for run in [run for run in self._runs if run.arrived <= before]:
            self._drop(run)

    def remove(self, addresses: list[int]) -> None:
        """Delete the keys of these addresses. Runs keep their sizes, which place their filters."""
        query = "SELECT id, pairs, checksum FROM key_blocks WHERE id BETWEEN ? AND ?"
        for run in self._runs if addresses else ():
            if np.isin(self._read(run)[:, 1], addresses).any():
                for id_, *stored in self._database.execute(query, run.blocks).fetchall():
                    pairs = _pairs(self._block(id_, *stored))
                    if (gone := np.isin(pairs[:, 1], addresses)).any():
                        self._rewrite(id_, pairs[~gone])

    def rewind(self, now: float) -> None:
        self._runs = [run._replace(arrived=min(run.arrived, now)) for run in self._runs]

    def evict_filters(self) -> None:
        """Forget the filters that nothing has consulted since the last call."""
        self._filters = {
            id_: self._filters[id_] for id_ in self._used_filters & self._filters.keys()
        }
        self._used_filters = set()

    def _filter(self, run: SortedRun) -> NDArray[np.int64]:
        self._used_filters.add(run.id)
        if run.id not in self._filters:
            query = "SELECT filter, checksum FROM key_runs WHERE id = ?"
            stored = _verified(*self._database.execute(query, (run.id,)).fetchone())
            words = np.frombuffer(stored, np.int64) if stored else _filter_of(run, self._read(run))
            self._filters[run.id] = words
        return self._filters[run.id]

    def _write(self, pairs: Pairs, now: float) -> None:
        bits = ((len(pairs) - 1) // BLOCK_KEYS).bit_length()
        run = SortedRun(0, len(pairs), bits, now)
        cursor = self._database.execute(
            "INSERT INTO key_runs VALUES (NULL, ?, ?, ?, ?, ?)",
            (*run[1:], *_packed(_filter_of(run, pairs))),
        )
        run = run._replace(id=cursor.lastrowid or 0)
        edges = np.searchsorted(
            _leading_bits(pairs[:, 0], bits), np.arange((1 << bits) + 1)
        ).tolist()
        self._database.executemany(
            "INSERT INTO key_blocks VALUES (?, ?, ?)",
            (
                (run.blocks[0] + block, *_packed(pairs[edges[block] : edges[block + 1]]))
                for block in range(1 << bits)
            ),
        )
        self._runs.append(run)

    def _read(self, run: SortedRun, keys: NDArray[np.int64] | None = None) -> Pairs:
        """The whole run, or the blocks where these keys would be."""
        if keys is None:
            records = self._database.execute(
                "SELECT id, pairs, checksum FROM key_blocks WHERE id BETWEEN ? AND ? ORDER BY id",
                run.blocks,
            )
        else:
            blocks = sorted(set((_leading_bits(keys, run.bits) + run.blocks[0]).tolist()))
            records = self._database.execute(
                "SELECT id, pairs, checksum FROM key_blocks"
                " WHERE id IN (SELECT value FROM json_each(?)) ORDER BY id",
                (orjson.dumps(blocks).decode(),),
            )
        return _pairs(b"".join([self._block(*record) for record in records.fetchall()]))

    def _block(self, id_: int, stored: bytes, checksum: int | None) -> bytes:
        if (block := _verified(stored, checksum)) is None:
            self._rewrite(id_, _pairs(b""))
            self._losses.count("damaged_ledger", len(stored) // 16, "the index of ids is damaged")
        return block or b""

    def _rewrite(self, id_: int, pairs: Pairs) -> None:
        query = "UPDATE key_blocks SET pairs = ?, checksum = ? WHERE id = ?"
        self._database.execute(query, (*_packed(pairs), id_))

    def _drop(self, run: SortedRun) -> None:
        self._database.execute("DELETE FROM key_blocks WHERE id BETWEEN ? AND ?", run.blocks)
        self._database.execute("DELETE FROM key_runs WHERE id = ?", (run.id,))
        self._runs.remove(run)
        self._filters.pop(run.id, None)


def _pairs(data: bytes) -> Pairs:
    return np.frombuffer(data, np.int64).reshape(-1, 2)


def _packed(array: NDArray[np.int64]) -> tuple[bytes, int]:
    return (data := array.tobytes()), crc32(data)


def _verified(data: Any, checksum: int | None) -> bytes | None:
    if not isinstance(data, bytes):
        return None
    return data if checksum is None else corrected(data, checksum)


def _filter_of(run: SortedRun, pairs: Pairs) -> NDArray[np.int64]:
    words = np.zeros(1 << run.filter_bits, np.int64)
    np.bitwise_or.at(words, _leading_bits(pairs[:, 0], run.filter_bits), _filter_masks(pairs[:, 0]))
    return words


def _leading_bits(keys: NDArray[np.int64], bits: int) -> NDArray[np.int64]:
    """The `bits` bits after the sign, which is the same for every key."""
    return (keys & np.iinfo(np.int64).max) >> (63 - bits)


def _filter_masks(keys: NDArray[np.int64]) -> NDArray[np.int64]:
    """The bits that each key sets in its word of a filter, chosen by its own last bits."""
    masks = np.zeros_like(keys)
    for shift in range(0, 6 * FILTER_HASHES, 6):
        masks |= 1 << (keys >> shift & 63)
    return masks
