"""The memory for costly decoding, which all workers of a server share."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from evenhand.core.settings import Settings
from evenhand.service.http.errors import Overloaded
from evenhand.service.http.memory_limit import memory_limit
from evenhand.service.http.worker_table import WorkerTable

DEFAULT_BYTES = 1 << 30
DEFAULT_SHARE = 0.4
"""Of the memory limit. In 2 GiB that leaves room for two workers, their bodies and the monitor."""
POLL_SECONDS = 0.02
STALE_SECONDS = 3.0
"""A worker without a heartbeat for this long loses its place in the queue."""


class DecodingBudget:
    """Admits one job at a time in each worker, the smallest of the whole server first."""

    def __init__(self, settings: Settings, table: WorkerTable) -> None:
        self.largest: int = settings.decode_bytes or int(DEFAULT_SHARE * memory_limit())
        """What one job may take. One that is larger than the budget runs alone."""
        self._budget = settings.decode_bytes or min(DEFAULT_BYTES, self.largest)
        self._max_waiting = settings.queued_jobs
        self._max_seconds = settings.queue_seconds
        self._table = table
        self._waiting: list[tuple[int, float]] = []
        self._running = False

    @asynccontextmanager
    async def reserve(
        self, size: int, *, shed: bool, on_wait: Callable[[], None]
    ) -> AsyncIterator[None]:
        """Wait for memory. A long wait raises `Overloaded`, and with `shed` a full queue does."""
        if shed and len(self._waiting) >= self._max_waiting:
            raise Overloaded
        self._waiting.append(ticket := (size, since := time.monotonic()))
        try:
            while not self._admit(ticket):
                on_wait()
                if time.monotonic() - since > self._max_seconds:
                    raise Overloaded
                await asyncio.sleep(POLL_SECONDS)
        finally:
            self._waiting.remove(ticket)
            self._publish()
        try:
            yield
        finally:
            self._running = False
            self._table.own["decoding_bytes"] = 0
            self._publish()

    def _admit(self, ticket: tuple[int, float]) -> bool:
        if self._running or ticket != min(self._waiting):
            return False
        self._publish()
        rows = self._table.rows
        rivals = rows[rows["heartbeat"] > time.monotonic() - STALE_SECONDS]
        others = rivals[["waiting_bytes", "waiting_since"]].tolist()
        if any(other[0] and other < ticket for other in others):
            return False
        size = min(ticket[0], self._budget)
        self._running = self._table.reserve("decoding_bytes", size, limit=self._budget)
        return self._running

    def _publish(self) -> None:
        first = min(self._waiting) if self._waiting and not self._running else (0, 0.0)
        self._table.own["waiting_bytes"], self._table.own["waiting_since"] = first
