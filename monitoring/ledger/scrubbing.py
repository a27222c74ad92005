"""Looks for damage to a ledger's indexes, which would otherwise hide rows without any error."""

import sqlite3
import threading
from pathlib import Path

from evenhand.monitoring.ledger.database import read_only
from evenhand.monitoring.ledger.recovery import DamageFound, is_damage

INTERVAL_SECONDS = 86_400.0


class Scrubber:
    """Runs SQLite's integrity check on a thread of its own, at once and then daily."""

    def __init__(self, path: Path) -> None:
        self._path, self._problem = path, ""
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="scrubber", daemon=True)
        self._thread.start()

    def raise_if_damaged(self) -> None:
        if self._problem:
            raise DamageFound(self._problem)

    def close(self) -> None:
        self._closing.set()
        self._thread.join()

    def _run(self) -> None:
        while not self._closing.is_set():
            try:
                with read_only(self._path) as database:
                    database.set_progress_handler(self._closing.is_set, 1_000_000)
                    (found,) = database.execute("PRAGMA integrity_check(1)").fetchone()
                self._problem = "" if found == "ok" else found.splitlines()[-1]
            except sqlite3.DatabaseError as error:
                self._problem = str(error) * is_damage(error)
            self._closing.wait(INTERVAL_SECONDS)
