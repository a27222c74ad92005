"""The memory for request bodies, which all workers of a server share.

Two rules keep one caller from using it up. Large bodies cannot fill the last of it, which is kept
for smaller ones. And bodies that linger, because they trickle in or wait to be decoded, can keep
only half of it once others need room.
"""

from evenhand.core.settings import Settings
from evenhand.service.http.memory_limit import memory_limit
from evenhand.service.http.worker_table import WorkerTable

MEMORY_SHARE = 1 / 8


class BodyBudget:
    """Counts the bytes of bodies. Its size is three times the largest body's, or more."""

    def __init__(self, settings: Settings, table: WorkerTable) -> None:
        self.stall_seconds = settings.stall_seconds
        self._largest = max(settings.upload_bytes, settings.table_bytes)
        self._table, self._size = table, 3 * self._largest
        if not settings.model_fields_set & {"upload_bytes", "table_bytes", "decode_bytes"}:
            roomy = min(int(MEMORY_SHARE * memory_limit()), self._size * table.workers)
            self._size = max(self._size, roomy)

    def reserve(self, size: int, *, of_body: int) -> bool:
        """Make room for `size` more bytes of a body that will then have `of_body`."""
        return self._table.reserve("body_bytes", size, limit=self._limit(of_body))

    def reserve_lingering(self, size: int, *, of_body: int) -> bool:
        """Count bytes that are already reserved among those that linger."""
        return self._table.reserve("lingering_bytes", size, limit=self._limit(of_body) // 2)

    def is_short(self, *, of_body: int) -> bool:
        """Whether over three quarters are taken of what bodies of this size may fill."""
        return bool(self._table.rows["body_bytes"].sum() > 0.75 * self._limit(of_body))

    def release(self, size: int, *, lingering: int) -> None:
        self._table.own["body_bytes"] -= size
        self._table.own["lingering_bytes"] -= lingering

    def _limit(self, body: int) -> int:
        largest = self._largest
        share = 1 if body <= largest / 256 else 15 / 16 if body <= largest / 16 else 3 / 4
        return int(self._size * share)
