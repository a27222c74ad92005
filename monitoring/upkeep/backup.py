"""`ledger backup`: a copy of a state folder that can be served as it is."""

import contextlib
import os
import sqlite3
import tempfile
import time
from pathlib import Path

from pydantic import BaseModel

from evenhand.core.errors import BadInput
from evenhand.core.settings import Settings
from evenhand.monitoring.ledger import frames
from evenhand.monitoring.ledger.database import read_marks, read_only
from evenhand.monitoring.ledger.folder import (
    KEPT_FILES,
    StateFolder,
    sync_folder,
    try_lock,
    write_atomically,
)
from evenhand.monitoring.ledger.journal import SUFFIX
from evenhand.monitoring.ledger.recovery import Inventory
from evenhand.monitoring.upkeep.calls import monitor_of, settings_of, uses_redis
from evenhand.monitoring.upkeep.contents import DATABASE, Contents, count, existing_ledgers

RECORDS = "SELECT (SELECT total(count) FROM chunks) + (SELECT count(*) FROM labels)"
SHIPPING_SECONDS = 0.5
"""Time for replicas to pass on what they have acknowledged."""


class Backup(BaseModel):
    folder: str
    ledgers: list[Contents]

    def __str__(self) -> str:
        restore = (
            f"To restore it, serve with --state {self.folder}, or put it in the old one's place."
        )
        return "\n".join([*map(str, self.ledgers), restore])


def back_up(state: Path, target: Path, settings: Settings) -> Backup:
    """The copy has all that was acknowledged before this call. It appears whole or not at all."""
    folders, target = existing_ledgers(state), target.resolve()
    if target.is_relative_to(state):
        raise BadInput(f"{target} is inside the state folder; a backup belongs elsewhere")
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise BadInput(f"{target} exists; name a new or empty folder")
    for path in folders:
        if uses_redis(path, state) and (path / DATABASE).exists():
            _commit_stream(settings_of(path, state, settings))
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=f"{target.name}.") as draft:
            for folder in dict.fromkeys([state, *folders]):
                _copy(folder, Path(draft, folder.relative_to(state)))
            Path(draft).replace(target)
        sync_folder(target.parent)
        copies = [count(target / folder.relative_to(state)) for folder in folders]
    except OSError as error:
        raise BadInput(f"the backup to {target} failed: {error.strerror}") from None
    except sqlite3.DatabaseError as error:
        raise BadInput(f"the backup failed: {error}. `ledger check` looks for damage") from None
    return Backup(folder=str(target), ledgers=copies)


def _commit_stream(settings: Settings) -> None:
    """What the monitor has not committed is in Redis, and so in no file of its folder."""
    time.sleep(SHIPPING_SECONDS)
    with monitor_of(StateFolder(settings), settings, seconds=60) as call:
        call("commit", None)


def _copy(folder: Path, copy: Path) -> None:
    """Journals come first, since one is deleted only after the database has committed it."""
    for each in (copy.parent, copy, copy / "journals"):
        each.mkdir(mode=0o700, exist_ok=True)
    for name in KEPT_FILES:
        with contextlib.suppress(FileNotFoundError):
            write_atomically(copy / name, (folder / name).read_bytes(), sync=True)
    for segment in sorted(folder.glob(f"journals/*{SUFFIX}")):
        with contextlib.suppress(FileNotFoundError), segment.open("rb") as file:
            finished, data = try_lock(file.fileno()), file.read()
            whole = data if finished else _without_unfinished_frame(data)
            write_atomically(copy / "journals" / segment.name, whole, sync=True)
    if (folder / DATABASE).exists():
        (copy / DATABASE).touch(0o600)
        with read_only(folder / DATABASE) as database:
            database.execute("VACUUM INTO ?", (str(copy / DATABASE),))
        with read_only(copy / DATABASE) as database:
            (records,) = database.execute(RECORDS).fetchone()
            commit = max(int(read_marks(database).get("commit", 0)), 1)
        Inventory(copy / DATABASE).write(commit=commit, records=int(records))
        with (copy / DATABASE).open("rb") as file:
            os.fsync(file)
        sync_folder(copy)


def _without_unfinished_frame(data: bytes) -> bytes:
    end = 0
    while used := frames.decode(data[end:])[1] or frames.salvage(data[end:], finished=False)[1]:
        end += used
    return data[:end]
