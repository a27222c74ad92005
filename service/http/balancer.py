"""Load balancing of keep-alive connections across the workers of a server.

The workers accept from one socket, so whichever wakes first can take a caller's whole connection
pool and keep it while the others idle. Each worker therefore publishes its load, and one with far
more than another closes a few connections. The idler worker is the likelier to accept them when the
callers reconnect.
"""

import os
from pathlib import Path

import numpy as np

INTERVAL_SECONDS = 0.05
MIN_EXCESS_LOAD = 3.0
"""How many more requests in flight than the idlest worker one must have to close connections.

The excess must also be over a quarter of its own load.
"""
MAX_CLOSES = 8
"""Connections closed in one interval. It bounds the reconnecting that a dead worker can cause."""


class ConnectionBalancer:
    """Decides which connections one worker closes. Workers share their loads in a mapped file."""

    def __init__(self, shared_file: Path, *, worker: int, workers: int) -> None:
        shared_file.touch(0o600)
        os.truncate(shared_file, workers * 16)
        self._published_at, self._loads = np.memmap(
            shared_file, np.float64, "r+", shape=(2, workers)
        )
        self._worker = worker % workers
        self._interval_start = self._busy_seconds = self._last_excess = 0.0
        self._closes_due = 0

    def count_request(self, started: float, now: float) -> bool:
        """Count a finished request and say whether to close its connection. Monotonic times."""
        self._busy_seconds += now - started
        if now - self._interval_start > INTERVAL_SECONDS:
            self._publish_load(now)
        if not self._closes_due:
            return False
        self._closes_due -= 1
        return True

    def _publish_load(self, now: float) -> None:
        load = self._busy_seconds / (now - self._interval_start)  # Little's law
        self._published_at[self._worker], self._loads[self._worker] = now, load
        self._interval_start, self._busy_seconds = now, 0.0
        # A worker without requests publishes nothing, so a stale load counts as 0.
        excess = (
            load - np.where(now - self._published_at < 4 * INTERVAL_SECONDS, self._loads, 0).min()
        )
        # It must last two intervals, as workers do not see a burst begin at the same moment.
        excess, self._last_excess = min(excess, self._last_excess), excess
        self._closes_due = (
            min(MAX_CLOSES, int(excess / 3)) if excess > max(MIN_EXCESS_LOAD, load / 4) else 0
        )
