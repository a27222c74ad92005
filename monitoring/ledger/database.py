"""The ledger's SQLite file. Only the monitor opens it.

Rows, labels, counters, alert state and the journals' cursors all change in one transaction,
which stays open for a few seconds. After a crash the monitor therefore finds a consistent earlier
state, and reads the journals again from there: nothing is lost and nothing counts twice.
"""

import sqlite3
from pathlib import Path

# The names are those of ledger format 1. `lives` holds each version's `Lifecycle`, `watches` its
# counters and statistics, and `waiting` the pending labels. `era` is a `Lifecycle.epoch`.
SCHEMA = """
CREATE TABLE IF NOT EXISTS cursors (
    writer TEXT PRIMARY KEY, position INTEGER, moved REAL) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS marks (name TEXT PRIMARY KEY, value REAL) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS models (key INTEGER PRIMARY KEY, description BLOB, reference BLOB);
CREATE TABLE IF NOT EXISTS lives (model INTEGER PRIMARY KEY, life BLOB);
CREATE TABLE IF NOT EXISTS watches (model INTEGER PRIMARY KEY, tallies BLOB, statistics BLOB);
CREATE TABLE IF NOT EXISTS adoptions (
    id INTEGER PRIMARY KEY, model INTEGER, since REAL, until REAL, reference BLOB);

CREATE TABLE IF NOT EXISTS chunks (
    id INTEGER PRIMARY KEY, first INTEGER UNIQUE, count INTEGER, model INTEGER,
    arrived REAL, earliest REAL, latest REAL, texts BLOB, numbers BLOB);
CREATE INDEX IF NOT EXISTS chunks_by_time ON chunks (model, latest, earliest, count);

CREATE TABLE IF NOT EXISTS key_runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT, size INTEGER, bits INTEGER, arrived REAL, filter BLOB);
CREATE TABLE IF NOT EXISTS key_blocks (id INTEGER PRIMARY KEY, pairs BLOB);

CREATE TABLE IF NOT EXISTS labels (
    id INTEGER PRIMARY KEY, address INTEGER, kind TEXT, label TEXT, given TEXT, groups TEXT,
    time REAL, era REAL, input_id TEXT, subject TEXT, model TEXT, UNIQUE (address, kind));
CREATE TABLE IF NOT EXISTS attributes (name TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS labels_by_input ON labels (input_id, kind, time)
    WHERE input_id IS NOT NULL;
CREATE TABLE IF NOT EXISTS waiting (
    id INTEGER PRIMARY KEY, target INTEGER, label TEXT, kind TEXT, groups TEXT, time REAL);
CREATE INDEX IF NOT EXISTS waiting_by_target ON waiting (target);
"""


def connect(path: Path) -> sqlite3.Connection:
    database = sqlite3.connect(path)
    database.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = FAST;"
        f" PRAGMA journal_size_limit = {4 << 20}; PRAGMA cache_size = -4000;"
        f" BEGIN; {SCHEMA} COMMIT;"
    )
    return database


def used_bytes(database: sqlite3.Connection) -> int:
    """The database's size without its free pages, which are reused before the file grows."""
    pages, free, size = (
        database.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("page_count", "freelist_count", "page_size")
    )
    return int((pages - free) * size)
