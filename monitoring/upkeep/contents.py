"""Reads a ledger from outside its monitor."""

import sqlite3
from collections.abc import Iterator
from pathlib import Path

import orjson
from pydantic import BaseModel

from evenhand.core.errors import BadInput
from evenhand.monitoring.ledger import frames
from evenhand.monitoring.ledger.database import read_only
from evenhand.monitoring.ledger.folder import require_format
from evenhand.monitoring.ledger.journal_reader import JournalReader, JournalSlice
from evenhand.monitoring.ledger.layout import ledger_folders

DATABASE = "ledger.sqlite"


class Contents(BaseModel):
    """What one ledger holds, with what waits in its journals."""

    folder: str
    predictions: int = 0
    labels: int = 0

    def __str__(self) -> str:
        return f"{self.folder}: {self.predictions:,} predictions and {self.labels:,} labels"


def existing_ledgers(state: Path) -> list[Path]:
    if not (folders := ledger_folders(state)):
        raise BadInput(f"{state} is not a state folder; name one with --state")
    for folder in folders:
        require_format((folder / "format").read_bytes(), of=f"the state folder {folder}")
    return folders


def count(folder: Path) -> Contents:
    """Damage raises `sqlite3.DatabaseError`."""
    found, cursors = Contents(folder=str(folder)), dict[str, int]()
    if (folder / DATABASE).exists():
        with read_only(folder / DATABASE) as database:
            database.execute("BEGIN")
            cursors = read_cursors(database)
            found.predictions, found.labels = database.execute(
                "SELECT (SELECT ifnull(sum(count), 0) FROM chunks),"
                " (SELECT count(*) FROM labels) + (SELECT count(*) FROM waiting)"
            ).fetchone()
    for frame in (each for piece in unread_slices(folder, cursors) for each in piece.frames):
        found.predictions += frame.rows
        if frame.kind == frames.LABELS:
            found.labels += len(orjson.loads(frame.text)["labels"])
    return found


def read_cursors(database: sqlite3.Connection) -> dict[str, int]:
    return dict(database.execute("SELECT writer, position FROM cursors"))


def unread_slices(folder: Path, cursors: dict[str, int]) -> Iterator[JournalSlice]:
    cursors, more = dict(cursors), (folder / "journals").is_dir()
    while more:
        reader = JournalReader(folder / "journals")
        for piece in reader.read(cursors):
            cursors[piece.writer] = piece.end
            yield piece
        more = reader.has_backlog
