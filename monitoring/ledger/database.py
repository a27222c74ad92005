"""The ledger's SQLite file. Only the monitor writes to it.

Rows, labels, counters, alert state and the journals' cursors all change in one transaction,
which stays open for a few seconds. After a crash the monitor therefore finds a consistent earlier
state, and reads the journals again from there: nothing is lost and nothing counts twice.
"""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

# The names are those of ledger format 1. `lives` holds each version's `Lifecycle`, `watches` its
# counters and statistics, and `waiting` the pending labels. `era` is a `Lifecycle.epoch`.
SCHEMA = """
CREATE TABLE IF NOT EXISTS cursors (
    writer TEXT PRIMARY KEY, position INTEGER, moved REAL) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS next_addresses (writer TEXT PRIMARY KEY, address INTEGER) WITHOUT ROWID;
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
    """Open a ledger for writing, and add whatever its schema lacks."""
    database = _tolerant(sqlite3.connect(path))
    try:
        if not pragma(database, "page_count"):
            database.execute("PRAGMA auto_vacuum = INCREMENTAL")
        database.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = FAST;"
            f" PRAGMA journal_size_limit = {4 << 20}; PRAGMA cache_size = -4000;"
            f" BEGIN; {SCHEMA} COMMIT;"
        )
        for table in ("chunks", "labels", "key_runs", "key_blocks"):
            if not has_checksums(database, table):
                database.execute(f"ALTER TABLE {table} ADD COLUMN checksum INTEGER")
    except sqlite3.Error:
        database.close()
        raise
    return database


@contextmanager
def read_only(path: Path) -> Iterator[sqlite3.Connection]:
    """A connection that sees the latest commit, also while a monitor writes."""
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
        yield _tolerant(database)


def has_checksums(database: sqlite3.Connection, table: str) -> bool:
    """The first release wrote none, and its rows keep a null there."""
    return any(row[1] == "checksum" for row in database.execute(f"PRAGMA table_info({table})"))


def read_marks(database: sqlite3.Connection) -> dict[str, float]:
    return dict(database.execute("SELECT name, value FROM marks WHERE typeof(value) = 'real'"))


def write_marks(database: sqlite3.Connection, marks: Mapping[str, float]) -> None:
    database.executemany("REPLACE INTO marks VALUES (?, ?)", marks.items())


def pragma(database: sqlite3.Connection, name: str) -> int:
    return int(database.execute(f"PRAGMA {name}").fetchone()[0])


def used_bytes(database: sqlite3.Connection) -> int:
    """The database's size without its free pages, which are reused before the file grows."""
    pages = pragma(database, "page_count") - pragma(database, "freelist_count")
    return pages * pragma(database, "page_size")


def _tolerant(database: sqlite3.Connection) -> sqlite3.Connection:
    """Damaged text then fails its own row's checksum, and not the whole query."""
    database.text_factory = lambda text: text.decode(errors="replace")
    return database
