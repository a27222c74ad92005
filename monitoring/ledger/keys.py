"""From a key to the address of its latest row.

Keys are random, so a B-tree of them would rewrite a page for every row. They are kept instead
as sorted runs that merge as they double, as in a log-structured merge tree (O'Neil et al. 1996).
A run is cut into blocks by the keys' leading bits, so a look-up reads one block of each run.
"""

import sqlite3
from typing import NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

Pairs = NDArray[np.int64]
"""Rows of (key, address), sorted by key."""

BLOCK_KEYS = 200
RUN_KEYS = 1 << 19
"""Runs stop merging here, which bounds a merge's pause and lets old runs be dropped whole."""
_BLOCK_BITS = 20


class Run(NamedTuple):
    id: int
    size: int
    bits: int
    arrived: float
    """Of its newest key."""

    @property
    def blocks(self) -> tuple[int, int]:
        return self.id << _BLOCK_BITS, (self.id + 1 << _BLOCK_BITS) - 1


class KeyIndex:
    def __init__(self, database: sqlite3.Connection, *, ledger_bytes: int) -> None:
        self._database = database
        self._largest = min(RUN_KEYS, ledger_bytes // 256)
        self._runs = [Run(*run) for run in database.execute("SELECT * FROM key_runs ORDER BY id")]
        self._held: dict[int, tuple[NDArray[np.int64], NDArray[np.int64]]] = {}

    def add(self, keys: NDArray[np.int64], addresses: NDArray[np.int64], *, now: float) -> None:
        """Of equal keys, the one added last wins."""
        if not len(keys):
            return
        pairs = np.stack([keys, addresses], axis=1)
        while self._runs and self._runs[-1].size <= min(2 * len(pairs), self._largest - len(pairs)):
            pairs = np.concatenate([self._read(self._runs[-1]), pairs])
            now = max(now, self._runs[-1].arrived)
            self._drop(self._runs[-1])
        pairs = pairs.take(np.argsort(pairs[:, 0], kind="stable"), axis=0)
        self._write(pairs.compress(np.append(pairs[1:, 0] != pairs[:-1, 0], True), axis=0), now)

    def find(self, keys: NDArray[np.int64], *, since: float | None = None) -> NDArray[np.int64]:
        """Addresses, 0 for a key that is not here.

        With `since`, older runs may be left out, and the newer ones are kept in memory.
        """
        found = np.zeros(len(keys), np.int64)
        open_ = np.argsort(keys)
        for run in reversed(self._runs):
            if not len(open_) or (since is not None and run.arrived < since):
                continue
            wanted = keys[open_]
            if since is not None and run.id not in self._held:
                self._held[run.id] = _apart(self._read(run))
            present, addresses = self._held.get(run.id) or _apart(self._read(run, wanted))
            if len(present):
                places = np.minimum(np.searchsorted(present, wanted), len(present) - 1)
                hit = present[places] == wanted
                found[open_[hit]] = addresses[places[hit]]
                open_ = open_[~hit]
        return found

    def expire(self, *, before: float, held_since: float) -> None:
        for run in list(self._runs):
            if run.arrived <= before:
                self._drop(run)
            elif run.arrived < held_since:
                self._held.pop(run.id, None)

    def _write(self, pairs: Pairs, now: float) -> None:
        bits = ((len(pairs) - 1) // BLOCK_KEYS).bit_length()
        cursor = self._database.execute(
            "INSERT INTO key_runs (size, bits, arrived) VALUES (?, ?, ?)", (len(pairs), bits, now)
        )
        run = Run(cursor.lastrowid or 0, len(pairs), bits, now)
        edges = np.searchsorted(_block(pairs[:, 0], bits), np.arange((1 << bits) + 1)).tolist()
        self._database.executemany(
            "INSERT INTO key_blocks VALUES (?, ?)",
            (
                (run.blocks[0] + block, pairs[edges[block] : edges[block + 1]].tobytes())
                for block in range(1 << bits)
            ),
        )
        self._runs.append(run)

    def _read(self, run: Run, keys: NDArray[np.int64] | None = None) -> Pairs:
        """The whole run, or the blocks where these keys would be."""
        if keys is None:
            records = self._database.execute(
                "SELECT pairs FROM key_blocks WHERE id BETWEEN ? AND ? ORDER BY id", run.blocks
            )
        else:
            blocks = sorted(set((_block(keys, run.bits) + run.blocks[0]).tolist()))
            records = self._database.execute(
                "SELECT pairs FROM key_blocks WHERE id IN (SELECT value FROM json_each(?))"
                " ORDER BY id",
                (orjson.dumps(blocks).decode(),),
            )
        return np.frombuffer(b"".join([pairs for (pairs,) in records]), np.int64).reshape(-1, 2)

    def _drop(self, run: Run) -> None:
        self._database.execute("DELETE FROM key_blocks WHERE id BETWEEN ? AND ?", run.blocks)
        self._database.execute("DELETE FROM key_runs WHERE id = ?", (run.id,))
        self._runs.remove(run)
        self._held.pop(run.id, None)


def _apart(pairs: Pairs) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    return pairs[:, 0].copy(), pairs[:, 1].copy()


def _block(keys: NDArray[np.int64], bits: int) -> NDArray[np.int64]:
    """Keys are negative, so their sign says nothing and the bits after it are taken."""
    return (keys & np.iinfo(np.int64).max) >> (63 - bits)
