"""How the monitor shows that it is making progress, and how one that is not is ended."""

import contextlib
import logging
import os

import psutil

from evenhand.monitoring.ledger.folder import StateFolder

logger = logging.getLogger("evenhand")

DAEMON = "evenhand.monitoring.daemon"
REFUSED = 3
"""The exit status of a monitor that must not be started again."""
PATIENCE_SECONDS = 40.0


def beat(folder: StateFolder) -> None:
    """Touch the monitor's lock, which needs no room on the disk."""
    with contextlib.suppress(OSError):
        os.utime(folder.path / "monitor.lock")


class Watchdog:
    """Kills a folder's monitor once its beats have stopped, whichever worker started it."""

    def __init__(self, folder: StateFolder) -> None:
        self._folder = folder
        self._last_beat, self._waited, self._patience = 0, 0.0, PATIENCE_SECONDS

    def check(self, lock: int, *, seconds: float) -> None:
        """`seconds` is the caller's interval. A pause of the whole machine adds none."""
        if self._last_beat != (latest := os.fstat(lock).st_mtime_ns):
            self._last_beat, self._waited = latest, 0.0
            self._patience = max(self._patience - seconds / 100, PATIENCE_SECONDS)
            return
        self._waited += seconds
        if self._waited < self._patience:
            return
        for process in psutil.process_iter(["cmdline"]):
            if (process.info["cmdline"] or [])[-2:] == [DAEMON, str(self._folder.path)]:
                logger.error("The monitor has hung for %.0f s, and is killed", self._waited)
                with contextlib.suppress(psutil.Error):
                    process.kill()
                # Work that only takes long would otherwise be killed for ever.
                self._patience *= 1.4
        self._waited = 0.0
