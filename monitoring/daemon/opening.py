"""Runs the monitor on a ledger that may be damaged, or be deleted under it."""

import contextlib
import sqlite3
from collections.abc import Iterator

from evenhand.core.settings import Settings
from evenhand.monitoring.daemon.loop import MonitorLoop
from evenhand.monitoring.ledger.folder import StateFolder
from evenhand.monitoring.ledger.recovery import is_damage, mend


@contextlib.contextmanager
def opened(settings: Settings, *, server: str, expiring: bool = True) -> Iterator[MonitorLoop]:
    """A monitor, for the holder of the folder's lock. A ledger that it finds damaged is mended.

    Damage that shows only later is still raised, as the work must start again from the last commit.
    """
    path = StateFolder(settings).database
    try:
        loop = MonitorLoop(settings, server=server, expiring=expiring)
    except sqlite3.DatabaseError as error:
        if not is_damage(error):
            raise
        mend(path, error)
        loop = MonitorLoop(settings, server=server, expiring=expiring)
    try:
        with contextlib.closing(loop):
            yield loop
    except sqlite3.DatabaseError as error:
        if is_damage(error):
            mend(path, error)
        raise
