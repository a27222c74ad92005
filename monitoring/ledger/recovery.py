"""Opens a ledger's file whatever has become of it, and says how many records that has cost."""

import contextlib
import logging
import sqlite3
from collections.abc import Iterator
from pathlib import Path

import orjson

from evenhand.monitoring.ledger.database import connect, has_checksums, read_only
from evenhand.monitoring.ledger.folder import sync_folder, write_atomically

logger = logging.getLogger("evenhand")

DAMAGED = "ledger.damaged"
"""The file that a rebuild replaced, kept for other tools until the next rebuild."""
HEADER_BYTES, PAGE_COUNT = 100, slice(28, 32)
MAX_PROBES = 20_000
"""How many ids in a row are tried to get past a damaged page."""


class DamageFound(sqlite3.DatabaseError):
    """A check has found damage that no statement had met."""

    sqlite_errorcode = sqlite3.SQLITE_CORRUPT


def is_damage(error: BaseException) -> bool:
    """Whether an error is about the file's content, and not the disk or a lock."""
    code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
    damage = (
        sqlite3.SQLITE_CORRUPT,
        sqlite3.SQLITE_NOTADB,
        sqlite3.SQLITE_ERROR,  # as for a column that a damaged schema has renamed
    )
    return isinstance(error, sqlite3.DatabaseError) and code in damage


class Inventory:
    """A file beside the ledger with the number of its latest commit, and the records in it.

    A ledger that is behind its inventory was damaged, deleted or replaced by an older copy.
    """

    def __init__(self, database: Path) -> None:
        self._path = database.with_name("inventory.json")
        try:
            self._commit, self._records = map(int, orjson.loads(self._path.read_bytes()))
        except OSError, ValueError, TypeError:
            self._commit = self._records = 0

    def write(self, *, commit: int, records: int) -> None:
        with contextlib.suppress(OSError):
            write_atomically(self._path, orjson.dumps([commit, records]))

    def shortfall(self, *, commit: int, records: int) -> int:
        """How many records are gone, at least, from a ledger that has these."""
        # A ledger with an older commit has lost something, and a rebuilt one has no number.
        return max(self._records - records, min(commit, 1)) if commit < self._commit else 0


def mend(path: Path, error: sqlite3.DatabaseError) -> None:
    """Make the indexes anew if that is enough, which takes far less room than a `rebuild`."""
    if isinstance(error, DamageFound):
        with (
            contextlib.suppress(sqlite3.DatabaseError),
            contextlib.closing(connect(path)) as ledger,
        ):
            ledger.execute("REINDEX")
            if ledger.execute("PRAGMA integrity_check(1)").fetchone() == ("ok",):
                logger.error("An index of the ledger was damaged, and has been made anew")
                return
    rebuild(path)


def rebuild(path: Path) -> None:
    """Replace a damaged ledger with one that has every row that can still be read.

    If the new one cannot be written, as on a full disk, that is raised and the old one stays.
    """
    remove(draft := path.with_suffix(".draft"))
    _mend_header(path)
    try:
        with contextlib.closing(connect(draft)) as new, read_only(path) as old:
            _copy_rows(old, new)
    except sqlite3.Error:
        remove(draft)
        raise
    path.replace(path.with_name(DAMAGED))
    install(draft, path)
    logger.error("The ledger was damaged. It has been rebuilt, and its old file is %s", DAMAGED)


def restore(database: sqlite3.Connection, path: Path) -> None:
    """Write an open ledger, whose file has been deleted, to its path again."""
    remove(draft := path.with_suffix(".draft"))
    database.execute("VACUUM INTO ?", (str(draft),))
    database.close()
    install(draft, path)
    logger.error("The ledger's file was deleted while in use, and has been written anew")


def install(draft: Path, path: Path) -> None:
    """Put a closed database in a ledger's place, without the write-ahead log of the old one."""
    remove(path)
    draft.replace(path)
    sync_folder(path.parent)


def remove(path: Path) -> None:
    for suffix in ("-wal", "-shm", ""):
        Path(f"{path}{suffix}").unlink(missing_ok=True)


def _mend_header(path: Path) -> None:
    """Give the file a sound header if SQLite will not open it, since the rest may be whole."""
    with contextlib.suppress(sqlite3.DatabaseError), read_only(path) as database:
        database.execute("PRAGMA writable_schema = ON")
        database.execute("SELECT count(*) FROM sqlite_schema")
        return
    with contextlib.closing(connect(Path(":memory:"))) as blank:
        header = bytearray(blank.serialize()[:HEADER_BYTES])
    header[PAGE_COUNT] = bytes(4)  # so the file's own size is taken
    with path.open("r+b") as file:
        file.write(header)


def _copy_rows(old: sqlite3.Connection, new: sqlite3.Connection) -> None:
    with contextlib.suppress(sqlite3.DatabaseError):
        old.execute("PRAGMA writable_schema = ON")  # so a damaged entry hides only its table
    tables = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
    for (table,) in new.execute(tables).fetchall():
        columns = [column[1] for column in new.execute(f"PRAGMA table_info({table})")]
        insert = f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})"
        for row in _readable_rows(old, table, columns):
            with contextlib.suppress(sqlite3.IntegrityError):
                new.execute(insert, row)
    new.execute("DELETE FROM marks WHERE name = 'commit'")  # so it is behind its inventory
    new.commit()
    new.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # closing would not report a failure


def _readable_rows(
    database: sqlite3.Connection, table: str, columns: list[str]
) -> Iterator[tuple[object, ...]]:
    """A scan ends at a damaged page, so each table with ids is entered again further on."""
    with contextlib.suppress(sqlite3.DatabaseError):
        if "checksum" in columns and not has_checksums(database, table):
            columns = [*columns[:-1], "NULL"]
    select = f"SELECT {', '.join(columns)} FROM {table} NOT INDEXED"
    if columns[0] != "id":
        with contextlib.suppress(sqlite3.DatabaseError):
            yield from database.execute(select)
        return
    start, probes = 0, 0
    while probes < MAX_PROBES:
        try:
            # One row at a time, since a cursor reads ahead and would lose the row before a fault.
            row = database.execute(f"{select} WHERE id = ?", (start,)).fetchone()
            row = row or database.execute(f"{select} WHERE id > ? LIMIT 1", (start,)).fetchone()
        except sqlite3.DatabaseError:
            probes += 1
            start += 1 + probes**2 // 10_000
            continue
        if row is None:
            return
        yield row
        start, probes = max(start, row[0]) + 1, 0
