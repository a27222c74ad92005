"""The ledger's database as one object, and its retention policy."""

from collections.abc import Iterable
from pathlib import Path

from evenhand.core.settings import Settings
from evenhand.monitoring.ledger.chunk_store import ChunkStore
from evenhand.monitoring.ledger.database import connect, used_bytes
from evenhand.monitoring.ledger.journal_reader import JournalSlice
from evenhand.monitoring.ledger.key_index import KeyIndex
from evenhand.monitoring.ledger.label_store import LabelStore

DAY = 86_400.0
RETRY_SECONDS = 120.0
"""Within this time, the same input id with the same scores is a retry."""
CURSOR_SECONDS = 30 * DAY
"""How long a writer is remembered after its last frame, in case that frame is sent again."""
PENDING_LABEL_BYTES = 256
"""A generous size for a pending label. They may fill a quarter of the ledger."""
MAX_DROPS = 20_000
"""The most chunks deleted at a time, which bounds the pause after a long stop."""
GRACE_SECONDS, GRACE_SHARE = 60.0, 0.05
"""Predictions are refused labels a little before they go, so that an accepted one finds its row."""


class LedgerStore:
    """The stores of predictions, keys and labels, and the read cursor of each journal.

    They share one transaction, which `commit` ends.
    """

    def __init__(self, path: Path, settings: Settings) -> None:
        self.database = connect(path)
        self._settings = settings
        self.chunks = ChunkStore(self.database)
        self.keys = KeyIndex(self.database, ledger_bytes=settings.ledger_bytes)
        self.labels = LabelStore(self.database)
        self.cursors: dict[str, int] = dict(
            self.database.execute("SELECT writer, position FROM cursors")
        )
        self.uncommitted_cursors: dict[str, int] = {}
        """The cursors that have moved since the last commit."""
        marks = dict(self.database.execute("SELECT name, value FROM marks"))
        self.expired_until: float = marks.get("expired_until", 0.0)
        """Predictions that arrived up to this time may be gone."""

    @property
    def size(self) -> int:
        return used_bytes(self.database)

    def horizon(self, now: float) -> float:
        """The age up to which an id can be labelled."""
        return max(0.0, min(self._settings.ledger_days * DAY, now - self.expired_until))

    def advance(self, slices: Iterable[JournalSlice], now: float) -> None:
        """Move the cursors past these slices."""
        moved = {piece.writer: piece.end for piece in slices}
        self.cursors |= moved
        self.uncommitted_cursors |= moved
        self.database.executemany(
            "REPLACE INTO cursors VALUES (?, ?, ?)", [(*cursor, now) for cursor in moved.items()]
        )

    def commit(self) -> None:
        self.database.commit()
        self.uncommitted_cursors = {}

    def expire(self, now: float) -> None:
        """Drop what is too old, and then the oldest until the ledger is within its size.

        `now` is the time up to which the journals have been read.
        """
        limit = self._settings.ledger_bytes
        retention = self._settings.ledger_days * DAY + GRACE_SECONDS
        self.labels.trim_pending(before=now - retention, limit=limit // 4 // PENDING_LABEL_BYTES)
        newest_dropped = self.labels.trim(
            before=now - max(retention, self._settings.feedback_days * DAY),
            limit=limit // 2 // self.labels.bytes_each(),
        )
        # Were a prediction to outlive its label, the same label sent again would count twice.
        until = newest_dropped
        for _ in range(MAX_DROPS):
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
            self.expired_until = until
            self.database.execute("REPLACE INTO marks VALUES ('expired_until', ?)", (until,))

    def forget_writers(self, now: float) -> None:
        """Delete the cursors of long-idle writers. Only safe once their segments are released."""
        query = "SELECT writer FROM cursors WHERE moved < ?"
        for (writer,) in self.database.execute(query, (now - CURSOR_SECONDS,)).fetchall():
            self.database.execute("DELETE FROM cursors WHERE writer = ?", (writer,))
            del self.cursors[writer]
