"""Spreads kept-alive connections over the workers of a server.

They accept from one socket, so whichever wakes first can take the whole of a caller's pool, and
keep it, while the others idle. So each posts its load, and one that has far more than another asks
a few callers to connect again. The idler worker is the likelier to accept them.
"""

import os
from pathlib import Path

import numpy as np

SPAN_SECONDS = 0.05
MIN_LEAD = 3.0
"""In requests under way. Nor does a lead of under a quarter of a worker's load move anything."""
MAX_MOVES = 8
"""In one span, which bounds the reconnecting that a dead worker can cause."""


class Balance:
    def __init__(self, board: Path, *, worker: int, workers: int) -> None:
        board.touch(0o600)
        os.truncate(board, workers * 16)
        self._posted, self._loads = np.memmap(board, np.float64, "r+", shape=(2, workers))
        self._worker = worker % workers
        self._began = self._busy = self._lead = 0.0
        self._moves = 0

    def hands_over(self, started: float, now: float) -> bool:
        """Count a request, and say whether to close its connection. Times are monotonic."""
        self._busy += now - started
        if now - self._began > SPAN_SECONDS:
            self._post(now)
        if not self._moves:
            return False
        self._moves -= 1
        return True

    def _post(self, now: float) -> None:
        load = self._busy / (now - self._began)  # Little's law
        self._posted[self._worker], self._loads[self._worker] = now, load
        self._began, self._busy = now, 0.0
        # A worker without requests posts nothing.
        lead = load - np.where(now - self._posted < 4 * SPAN_SECONDS, self._loads, 0).min()
        # It must last two spans, because workers do not see a burst begin at the same moment.
        lead, self._lead = min(lead, self._lead), lead
        self._moves = min(MAX_MOVES, int(lead / 3)) if lead > max(MIN_LEAD, load / 4) else 0
