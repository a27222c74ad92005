"""`ledger check`: reads every record against its checksum, and changes nothing."""

import contextlib
import sqlite3
import zipfile
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from zlib import crc32

from pydantic import BaseModel, Field, computed_field

from evenhand.monitoring.ledger import chunk_store, frames, label_store
from evenhand.monitoring.ledger.database import has_checksums, read_marks, read_only
from evenhand.monitoring.ledger.folder import read_secret
from evenhand.monitoring.ledger.losses import REASONS
from evenhand.monitoring.ledger.recovery import Inventory
from evenhand.monitoring.upkeep.contents import (
    DATABASE,
    Contents,
    count,
    existing_ledgers,
    read_cursors,
    unread_slices,
)

FLIPPED = "has a flipped bit, which is corrected when it is read"
ARCHIVES = {
    "models": ("reference",),
    "adoptions": ("reference",),
    "watches": ("tallies", "statistics"),
}
"""By table, the columns that hold an `.npz` file, which has checksums of its own."""


class CheckedLedger(Contents):
    problems: list[str] = Field(default_factory=list)
    lost: dict[str, int] = Field({}, description="By reason, the losses that are already counted.")

    def __str__(self) -> str:
        lines = [super().__str__(), *(f"  {problem}" for problem in self.problems)]
        lines += [f"  Earlier, {n:,} record(s) were lost: {why}" for why, n in self.lost.items()]
        return "\n".join(lines)


class Check(BaseModel):
    ledgers: list[CheckedLedger]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return not any(ledger.problems for ledger in self.ledgers)

    def __str__(self) -> str:
        verdict = "No damage was found."
        if not self.passed:
            verdict = "There is damage. Restore a backup, or go on serving with what can be read."
        return "\n".join([*map(str, self.ledgers), verdict])


def check(state: Path) -> Check:
    return Check(ledgers=list(map(_check, existing_ledgers(state))))


def _check(folder: Path) -> CheckedLedger:
    found, cursors = CheckedLedger(folder=str(folder)), dict[str, int]()
    if read_secret(folder) is None:
        found.problems.append("The secret is damaged or gone, so no id can be verified.")
    inventory = Inventory(folder / DATABASE)  # read first, as a monitor writes it after each commit
    marks: dict[str, float] = {}
    try:
        held = count(folder)
        found.predictions, found.labels = held.predictions, held.labels
        if (folder / DATABASE).exists():
            with read_only(folder / DATABASE) as database:
                database.execute("BEGIN")
                marks, cursors = read_marks(database), read_cursors(database)
                found.problems += _damage_in(database)
        records = held.predictions + held.labels
        if lost := inventory.shortfall(commit=int(marks.get("commit", 0)), records=records):
            found.problems.append(
                f"{DATABASE} lacks its latest commits: {lost:,} record(s) or more."
            )
    except (sqlite3.DatabaseError, TypeError) as error:  # damage can change a value's type
        found.problems.append(f"{DATABASE} cannot be read whole: {error}.")
    found.lost = {why: int(marks[f"lost.{why}"]) for why in REASONS if f"lost.{why}" in marks}
    for piece in unread_slices(folder, cursors):
        if piece.frames[0].kind != frames.UNFINISHED and not frames.decode(piece.data)[0]:
            harm = "is damaged" if piece.frames[0].kind == frames.DAMAGED else FLIPPED
            found.problems.append(f"Journal {piece.writer}, at byte {piece.start:,}, {harm}.")
    return found


def _damage_in(database: sqlite3.Connection) -> Iterator[str]:
    for (problem,) in database.execute("PRAGMA integrity_check(5)"):
        if problem != "ok":
            yield f"SQLite finds: {problem.splitlines()[-1]}."

    def records(table: str, columns: str) -> sqlite3.Cursor:
        checksum = "checksum" if has_checksums(database, table) else "NULL"
        return database.execute(f"SELECT {columns}, {checksum} FROM {table}")

    rows = 0
    for size, numbers, texts, checksum in records("chunks", chunk_store.CONTENT):
        if not chunk_store.verified(size, numbers, texts, checksum):
            rows += size
        elif checksum not in (None, crc32(numbers + texts)):
            yield f"A chunk of predictions {FLIPPED}."
    if rows:
        yield f"{rows:,} prediction(s) fail their checksums."
    labels = records("labels", label_store.COLUMNS)
    if rows := sum(not label_store.verified(label) for label in labels):
        yield f"{rows:,} label(s) fail their checksums."
    blocks = records("key_blocks", "pairs")
    if rows := sum(checksum not in (None, crc32(pairs)) for pairs, checksum in blocks):
        yield f"{rows:,} block(s) of the index of ids fail their checksums."
    for table, columns in ARCHIVES.items():
        for record in database.execute(f"SELECT {', '.join(columns)} FROM {table}"):
            for column, content in zip(columns, record, strict=True):
                if content and not _is_sound_archive(content):
                    yield f"A model version's saved `{column}` is damaged."


def _is_sound_archive(content: bytes) -> bool:
    with contextlib.suppress(Exception):  # zipfile raises many kinds
        return zipfile.ZipFile(BytesIO(content)).testzip() is None
    return False
