"""The ledger's database as one object, and its retention policy."""

import logging
import sqlite3
from collections.abc import Callable, Iterable
from pathlib import Path

from evenhand.core.errors import Unavailable
from evenhand.core.settings import Settings
from evenhand.monitoring.ledger import disk_space, frames
from evenhand.monitoring.ledger.chunk_store import ChunkStore
from evenhand.monitoring.ledger.clock import RetentionClock
from evenhand.monitoring.ledger.database import connect, read_marks, used_bytes, write_marks
from evenhand.monitoring.ledger.journal_reader import JournalSlice
from evenhand.monitoring.ledger.key_index import KeyIndex
from evenhand.monitoring.ledger.label_store import LabelStore
from evenhand.monitoring.ledger.losses import Losses
from evenhand.monitoring.ledger.recovery import Inventory

logger = logging.getLogger("evenhand")

DAY = 86_400.0
RETRY_SECONDS = 120.0
"""Within this time, the same input id with the same scores is a retry."""
CURSOR_SECONDS = 30 * DAY
"""How long a writer is remembered after its last frame, in case that frame is sent again."""
PENDING_LABEL_BYTES = 256
"""A generous size for a pending label. They may fill a quarter of the ledger."""
MAX_DROPS = 20_000
"""The most chunks deleted at a time, which bounds the pause after a long stop."""
SHRINK_DROPS = 200
FILE_SLACK = 1.25
"""A file may be this many times its limit, as rows are added before others are dropped."""
PROGRESS_STEPS = 100_000
TIMES = {
    "chunks": ("arrived", "earliest", "latest"),
    "labels": ("time",),
    "waiting": ("time",),
    "key_runs": ("arrived",),
    "cursors": ("moved",),
}
GRACE_SECONDS, GRACE_SHARE = 60.0, 0.05
"""Predictions are refused labels a little before they go, so that an accepted one finds its row."""


class LedgerStore:
    """The stores of predictions, keys and labels, and the read cursor of each journal.

    They share one transaction, which `commit` ends.
    """

    def __init__(
        self, path: Path, settings: Settings, *, on_progress: Callable[[], None] = lambda: None
    ) -> None:
        """`on_progress` is called now and then during a long statement."""
        disk_space.keep_reserve(path, limit=int(settings.ledger_bytes * FILE_SLACK))
        self.database = connect(path)
        self.database.set_progress_handler(on_progress, PROGRESS_STEPS)
        disk_space.allow_shrinking(self.database, path)
        self._path, self._settings = path, settings
        self.losses = Losses(self.database)
        self.chunks = ChunkStore(self.database, self.losses)
        self.keys = KeyIndex(self.database, self.losses, ledger_bytes=settings.ledger_bytes)
        self.labels = LabelStore(self.database, self.losses)
        self.cursors: dict[str, int] = dict(
            self.database.execute("SELECT writer, position FROM cursors")
        )
        self.uncommitted_cursors: dict[str, int] = {}
        """The cursors that have moved since the last commit."""
        marks = read_marks(self.database)
        self.expired_until: float = marks.get("expired_until", 0.0)
        """Predictions that arrived up to this time may be gone."""
        (last_used,) = self.database.execute("SELECT max(moved) FROM cursors").fetchone()
        self.clock = RetentionClock(marks, last_used=last_used)
        self._next_addresses: dict[str, int] = dict(
            self.database.execute("SELECT writer, address FROM next_addresses")
        )
        self._inventory, self._commits = Inventory(path), int(marks.get("commit", 0))
        if lost := self._inventory.shortfall(commit=self._commits, records=self._records):
            self.losses.count("damaged_ledger", lost, "the ledger holds less than it committed")
            self._next_addresses.clear()  # or the journals' gaps would count them again
            self.database.execute("DELETE FROM next_addresses")
            self.commit()

    @property
    def _records(self) -> int:
        return self.chunks.count + self.labels.count

    @property
    def size(self) -> int:
        return used_bytes(self.database)

    def horizon(self, now: float) -> float:
        """The age up to which an id can be labelled."""
        return max(0.0, min(self._settings.ledger_days * DAY, now - self.expired_until))

    def advance(self, slices: Iterable[JournalSlice], now: float) -> None:
        """Move the cursors past these slices, and count what is missing from their journals."""
        moved = {}
        for piece in slices:
            moved[piece.writer] = piece.end
            self._count_gaps(piece)
        stamp = max(now, self.clock.now)  # or a slow clock would have a busy writer forgotten
        self.cursors |= moved
        self.uncommitted_cursors |= moved
        self.database.executemany(
            "REPLACE INTO cursors VALUES (?, ?, ?)", [(*cursor, stamp) for cursor in moved.items()]
        )

    def commit(self) -> None:
        self._commits += 1
        write_marks(self.database, self.clock.marks() | {"commit": self._commits})
        self.database.commit()
        self.uncommitted_cursors = {}
        self._inventory.write(commit=self._commits, records=self._records)

    def shrink(self) -> None:
        """Bring the file down to a limit that has been lowered, in steps that need little room."""
        limit = self._settings.ledger_bytes
        if self._path.stat().st_size <= limit * FILE_SLACK:
            return
        records = None
        while records != (records := self._records):
            self.expire(0, max_drops=SHRINK_DROPS)
            self.commit()
            disk_space.shrink(self.database, limit=limit)
        disk_space.keep_reserve(self._path, limit=int(limit * FILE_SLACK))

    def purge(self) -> None:
        """Leave no trace of deleted rows in any file. Call it after a commit."""
        try:
            done, cause = disk_space.rewrite(self.database), "a backup or check is reading it"
        except sqlite3.OperationalError as error:
            done, cause = False, str(error)
        if not done:
            raise Unavailable(
                "the records are deleted, but the ledger's file keeps traces of them until it can"
                f" be written anew ({cause}). Run this again"
            )

    def rewind(self, now: float) -> None:
        """Set every time that is in the future to `now`, after the clock has been ahead."""
        for table, columns in TIMES.items():
            for column in columns:
                query = f"UPDATE {table} SET {column} = ?1 WHERE {column} > ?1"
                self.database.execute(query, (now,))
        self.keys.rewind(now)
        self._set_expired_until(min(self.expired_until, now))

    def expire(self, now: float, *, max_drops: int = MAX_DROPS) -> None:
        """Drop what is too old, and then the oldest until the ledger is within its size.

        `now` is the time up to which the journals have been read.
        """
        limit = self._settings.ledger_bytes
        retention = self._settings.ledger_days * DAY + GRACE_SECONDS
        # With Redis, a replica may hold a prediction back for as long as it is cut off.
        patience = retention if self._settings.redis_url else GRACE_SECONDS
        self.labels.drop_orphans(before=now - patience)
        self.labels.trim_pending(before=now - retention, limit=limit // 4 // PENDING_LABEL_BYTES)
        newest_dropped = self.labels.trim(
            before=now - max(retention, self._settings.feedback_days * DAY),
            limit=limit // 2 // self.labels.bytes_each(),
        )
        # Were a prediction to outlive its label, the same label sent again would count twice.
        until = newest_dropped
        for _ in range(max_drops):
            arrived = self.chunks.oldest_arrival()
            if arrived is None or (
                arrived > max(newest_dropped, now - retention) and self.size <= limit
            ):
                break
            self.labels.drop_unexportable(self.chunks.drop_oldest())
            until = max(until, arrived)
            self.keys.expire(before=until)
        self.keys.evict_filters()
        if self.size > limit * (1 - GRACE_SHARE):
            until = max(until, self.chunks.oldest_arrival(skip=GRACE_SHARE) or 0)
        if until > self.expired_until:
            self._set_expired_until(until)

    def forget_writers(self, now: float) -> None:
        """Delete the cursors of long-idle writers. Only safe once their segments are released."""
        query = "SELECT writer FROM cursors WHERE moved < ?"
        before = now - CURSOR_SECONDS
        for (writer,) in self.database.execute(query, (before,)).fetchall():
            for table in ("cursors", "next_addresses"):
                self.database.execute(f"DELETE FROM {table} WHERE writer = ?", (writer,))
            del self.cursors[writer]
            self._next_addresses.pop(writer, None)

    def _set_expired_until(self, until: float) -> None:
        self.expired_until = until
        write_marks(self.database, {"expired_until": until})

    def _count_gaps(self, piece: JournalSlice) -> None:
        """A writer's addresses follow one another, so the next frame tells how many rows are lost.

        Damage that no frame follows, or that held only labels, counts as one record.
        """
        lost, expected = 0, self._next_addresses.get(piece.writer)
        for frame in piece.frames:
            if frame.kind == frames.DAMAGED:
                lost, expected = lost + 1, expected and expected + 1
            elif frame.kind == frames.UNFINISHED:
                logger.warning("Journal %s ends in a write that was cut off", piece.writer)
            elif frame.address:
                lost += max(frame.address - (expected or frame.address), 0)
                expected = frame.address + frame.rows
        self.losses.count("damaged_journal", lost, f"journal {piece.writer} is damaged or cut")
        if expected:
            self._next_addresses[piece.writer] = expected
            query = "REPLACE INTO next_addresses VALUES (?, ?)"
            self.database.execute(query, (piece.writer, expected))
