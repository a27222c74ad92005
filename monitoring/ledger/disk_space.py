"""Gives a ledger's unused space back to the disk, even when that disk is full."""

import contextlib
import os
import shutil
import sqlite3
from pathlib import Path

from evenhand.monitoring.ledger.database import pragma

RESERVE_BYTES = 4 << 20
STEP_PAGES = 128
"""The pages moved in one transaction, which the write-ahead log must have room for."""
INCREMENTAL = 2


def keep_reserve(database: Path, *, limit: int) -> None:
    """Hold some of the disk back, and free it when the ledger must shrink, which takes room."""
    reserve = database.with_name("reserve")
    if database.exists() and database.stat().st_size > limit:
        reserve.unlink(missing_ok=True)
    elif not reserve.exists() and shutil.disk_usage(database.parent).free > 3 * RESERVE_BYTES:
        with contextlib.suppress(OSError), reserve.open("wb") as file:
            file.write(os.urandom(RESERVE_BYTES))  # a file system may compress zeros to nothing


def allow_shrinking(database: sqlite3.Connection, path: Path) -> None:
    """Rewrite a file that was made unable to shrink, if there is room for that."""
    room = shutil.disk_usage(path.parent).free > 3 * path.stat().st_size
    if pragma(database, "auto_vacuum") != INCREMENTAL and room:
        with contextlib.suppress(sqlite3.OperationalError):
            rewrite(database)


def rewrite(database: sqlite3.Connection) -> bool:
    """Write the file anew, with no trace of deleted rows. False if a reader holds the old pages."""
    database.executescript(f"PRAGMA auto_vacuum = {INCREMENTAL}; VACUUM;")
    return empty_log(database)


def shrink(database: sqlite3.Connection, *, limit: int) -> None:
    """Cut free pages off a file that is over its limit. It commits."""
    if pragma(database, "auto_vacuum") == INCREMENTAL:
        pages = limit // pragma(database, "page_size")
        while pragma(database, "page_count") > pages and pragma(database, "freelist_count"):
            database.executescript(f"PRAGMA incremental_vacuum({STEP_PAGES});")
            if not empty_log(database):
                break


def empty_log(database: sqlite3.Connection) -> bool:
    busy, _, _ = database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    return not busy
