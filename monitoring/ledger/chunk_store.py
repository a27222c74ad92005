"""The storage of predictions in SQLite."""

import sqlite3
from collections.abc import Iterable

import numpy as np

from evenhand.core.model_version import ModelVersion
from evenhand.monitoring.ledger.rows import LedgerRows, unpack_texts

CHUNK_ROWS = 128
CHUNK_BYTES = 32 << 10
"""Larger chunks are cheaper to write; smaller ones are cheaper to read for a single label."""
_HOLDING = "first = (SELECT max(first) FROM chunks WHERE first <= ?1) AND first + count > ?1"


class ChunkStore:
    """Stores predictions in chunks of a hundred or so consecutive addresses, one record each.

    A row is found by its address, so no index of rows is needed.
    """

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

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
            records.append((first, len(chunk), model, arrived, earliest, latest, *chunk.pack()))
        self._database.executemany(
            "INSERT INTO chunks (first, count, model, arrived, earliest, latest, numbers, texts)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            records,
        )

    def fetch(
        self, addresses: Iterable[int], *, row_types: dict[int, np.dtype[np.void]]
    ) -> dict[int, LedgerRows]:
        """The rows that are here, by model, each once and in the order of their addresses."""
        found: dict[int, tuple[list[bytes], list[tuple[str | None, ...]]]] = {}
        first = count = 0
        for address in sorted(set(addresses)):
            if not first <= address < first + count:
                record = self._database.execute(
                    f"SELECT first, count, model, texts, numbers FROM chunks WHERE {_HOLDING}",
                    (address,),
                ).fetchone()
                if record is None or record[2] not in row_types:
                    continue
                first, count, model, packed, numbers = record
                size, (groups, inputs, events) = len(numbers) // count, unpack_texts(packed)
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
            packed = self._database.execute(
                "SELECT numbers, texts FROM chunks WHERE id = ?", (listed[place][0],)
            ).fetchone()
            parts.append(LedgerRows.unpack(*packed, classes=len(model.classes)))
        rows = LedgerRows.concatenate(parts)
        rows = rows[np.argsort(rows.table["time"], kind="stable")]
        return rows[(rows.table["time"] >= since) & (rows.table["time"] <= until)]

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
        return range(first, first + count)
