"""The storage of predictions in SQLite."""

import sqlite3
import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from evenhand.core.model_version import ModelVersion
from evenhand.monitoring.ledger.checksums import corrected
from evenhand.monitoring.ledger.losses import Losses
from evenhand.monitoring.ledger.rows import LedgerRows, row_type, unpack_texts

CHUNK_ROWS = 128
CHUNK_BYTES = 32 << 10
"""Larger chunks are cheaper to write; smaller ones are cheaper to read for a single label."""
CONTENT = "count, numbers, texts"
_HOLDING = "first = (SELECT max(first) FROM chunks WHERE first <= ?1) AND first + count > ?1"

type Texts = list[list[str | None]]


class ChunkStore:
    """Stores predictions in chunks of a hundred or so consecutive addresses, one record each.

    A row is found by its address, so no index of rows is needed.
    """

    def __init__(self, database: sqlite3.Connection, losses: Losses) -> None:
        self._database, self._losses = database, losses
        self.count = int(database.execute("SELECT total(count) FROM chunks").fetchone()[0])
        """The predictions that are held."""

    def add(self, model: int, rows: LedgerRows, *, arrived: float) -> None:
        """Store rows whose addresses follow one another."""
        size = max(1, min(CHUNK_ROWS, CHUNK_BYTES // rows.table.itemsize))
        starts = np.arange(0, len(rows), size)
        records = []
        for start, first, earliest, latest in zip(
            starts.tolist(),
            rows.table["address"][starts].tolist(),
            np.minimum.reduceat(rows.table["time"], starts).tolist(),
            np.maximum.reduceat(rows.table["time"], starts).tolist(),
            strict=True,
        ):
            chunk = rows[start : start + size]
            records.append((first, len(chunk), model, arrived, earliest, latest, *_packed(chunk)))
        self._database.executemany(
            "REPLACE INTO chunks"
            " (first, count, model, arrived, earliest, latest, numbers, texts, checksum)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            records,
        )
        self.count += len(rows)

    def fetch(
        self, addresses: Iterable[int], *, row_types: dict[int, np.dtype[np.void]]
    ) -> dict[int, LedgerRows]:
        """The rows that are here, by model, each once and in the order of their addresses."""
        found: dict[int, tuple[list[bytes], list[tuple[str | None, ...]]]] = {}
        first = count = 0
        for address in sorted(set(addresses)):
            if not first <= address < first + count:
                record = self._select(_HOLDING, address)
                if record is None or record[2] not in row_types:
                    continue
                first, count, model, numbers, (groups, inputs, events) = record
                size = len(numbers) // count
                table, texts = found.setdefault(model, ([], []))
            row = address - first
            table.append(numbers[row * size : (row + 1) * size])
            texts.append((groups[row], inputs[row], events[row]))
        return {
            model: LedgerRows(
                np.frombuffer(b"".join(table), row_types[model]), np.array(texts, object)
            )
            for model, (table, texts) in found.items()
        }

    def span(self, model: ModelVersion, *, since: float, until: float, limit: int) -> LedgerRows:
        """The rows predicted between two times. Past `limit`, chunks are sampled evenly in time."""
        listed = self._database.execute(
            "SELECT id, count FROM chunks WHERE model = ? AND latest >= ? AND earliest <= ?"
            " ORDER BY latest",
            (model.key, since, until),
        ).fetchall()
        total = sum(count for _, count in listed)
        kept = len(listed) if total <= limit else max(1, len(listed) * limit // total)
        parts = [LedgerRows.blank(0, classes=len(model.classes))]
        for place in np.linspace(0, len(listed) - 1, kept).round().astype(int).tolist():
            if chunk := self.read(listed[place][0]):
                parts.append(chunk)
        rows = LedgerRows.concatenate(parts)
        rows = rows[np.argsort(rows.table["time"], kind="stable")]
        return rows[(rows.table["time"] >= since) & (rows.table["time"] <= until)]

    def ids(self, *, after: int, limit: int) -> list[int]:
        query = "SELECT id FROM chunks WHERE id > ? ORDER BY id LIMIT ?"
        return [id_ for (id_,) in self._database.execute(query, (after, limit))]

    def read(self, id_: int) -> LedgerRows | None:
        if (record := self._select("id = ?", id_)) is None:
            return None
        _, count, _, numbers, texts = record
        table = np.frombuffer(numbers, row_type(_classes(numbers, count))).copy()
        return LedgerRows(table, np.array(texts, object).T)

    def replace(self, id_: int, rows: LedgerRows) -> None:
        query = "UPDATE chunks SET numbers = ?, texts = ?, checksum = ? WHERE id = ?"
        self._database.execute(query, (*_packed(rows), id_))

    def _select(self, where: str, value: int) -> tuple[int, int, int, bytes, Texts] | None:
        """A chunk's first address, count, model and content. A damaged one is dropped."""
        query = f"SELECT id, first, model, {CONTENT}, checksum FROM chunks WHERE {where}"
        if (record := self._database.execute(query, (value,)).fetchone()) is None:
            return None
        id_, first, model, count, *stored = record
        if content := verified(count, *stored):
            return first, count, model, *content
        self._database.execute("DELETE FROM chunks WHERE id = ?", (id_,))
        self.count -= count
        self._losses.count("damaged_ledger", count, "a chunk of predictions fails its checksum")
        return None

    def arrival_time(self, address: int) -> float | None:
        return self._arrival(_HOLDING, address)

    def oldest_arrival(self, *, skip: float = 0) -> float | None:
        """When the oldest chunk arrived, leaving out the oldest share `skip` of the chunks."""
        first, last = "(SELECT min(id) FROM chunks)", "(SELECT max(id) FROM chunks)"
        return self._arrival(f"id >= {first} + CAST(?1 * ({last} - {first}) AS INTEGER)", skip)

    def _arrival(self, where: str, value: float) -> float | None:
        query = f"SELECT arrived FROM chunks WHERE {where} ORDER BY id LIMIT 1"
        record = self._database.execute(query, (value,)).fetchone()
        return None if record is None else float(record[0])

    def drop_oldest(self) -> range:
        """Delete the oldest chunk, and return its addresses."""
        id_, first, count = self._database.execute(
            "SELECT id, first, count FROM chunks ORDER BY id LIMIT 1"
        ).fetchone()
        self._database.execute("DELETE FROM chunks WHERE id = ?", (id_,))
        self.count -= count
        return range(first, first + count)


def verified(count: int, numbers: bytes, texts: bytes, checksum: Any) -> tuple[bytes, Texts] | None:
    """A chunk's `CONTENT` as it was written, with its texts unpacked; None if that is lost."""
    try:
        if checksum is not None:
            whole = corrected(numbers + texts, checksum) or b""
            numbers, texts = whole[: len(numbers)], whole[len(numbers) :]
        columns = unpack_texts(texts)
    except zlib.error, ValueError, TypeError:
        return None
    return (numbers, columns) if len(columns[0]) == count else None


def _packed(rows: LedgerRows) -> tuple[bytes, bytes, int]:
    numbers, texts = rows.pack()
    return numbers, texts, zlib.crc32(texts, zlib.crc32(numbers))


def _classes(numbers: bytes, count: int) -> int:
    return (len(numbers) // count - row_type(1).itemsize) // 4 + 1
