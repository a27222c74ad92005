"""`ledger erase`: has each ledger's monitor forget some subjects or input ids."""

import contextlib
import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import orjson
from pydantic import BaseModel

from evenhand.core.errors import BadInput, Unavailable
from evenhand.core.settings import Settings
from evenhand.monitoring.daemon.opening import opened
from evenhand.monitoring.ledger.folder import StateFolder, try_lock
from evenhand.monitoring.ledger.ids import IdSigner
from evenhand.monitoring.ledger.journal import SUFFIX
from evenhand.monitoring.ledger.producers import open_producer
from evenhand.monitoring.ledger.transport import read_response
from evenhand.monitoring.upkeep.contents import existing_ledgers

JOURNAL_SECONDS, CALL_SECONDS = 60.0, 1_800.0

type Call = Callable[[str, Any], Any]


class Erased(BaseModel):
    predictions: int = 0
    labels: int = 0

    def __str__(self) -> str:
        return f"Erased {self.predictions:,} prediction(s) and {self.labels:,} label(s)."


def erase(
    state: Path, settings: Settings, *, subjects: Sequence[str], input_ids: Sequence[str]
) -> Erased:
    """It covers all that was recorded before this call. If it fails, it can be run again."""
    erased, names = Erased(), [name.strip() for name in input_ids]
    for path in existing_ledgers(state):
        own = _settings_of(path, state, settings)
        folder = StateFolder(own)
        whom = [_subject_hashes(folder, subjects), names]
        with _monitor_of(folder, own) as call:
            _empty_journals(folder, call)
            after: int | None = 0
            while call and after is not None:
                predictions, labels, after = call("erase", [*whom, after])
                erased.predictions += predictions
                erased.labels += labels
    return erased


def _settings_of(path: Path, state: Path, given: Settings) -> Settings:
    """Those that its monitor last had, since other limits or tolerances would drop records."""
    fields = given.model_dump()
    with contextlib.suppress(FileNotFoundError, ValueError):
        fields |= orjson.loads((path / "settings.json").read_bytes())
    with_redis = path.name == "redis" and path != state
    if with_redis and not given.redis_url:
        raise BadInput(f"{path} is used with Redis; set EVENHAND_REDIS_URL as its server has it")
    own = {
        "state": path.parent if with_redis else path,
        "redis_url": given.redis_url if with_redis else None,
    }
    return Settings.model_validate(fields).model_copy(update=own)


def _subject_hashes(folder: StateFolder, subjects: Sequence[str]) -> list[int]:
    """Under each secret that a replica may have used."""
    keyring = [folder.secret]
    with contextlib.suppress(FileNotFoundError):
        keyring += map(bytes.fromhex, (folder.path / "ring").read_text().split())
    return [IdSigner([secret]).subject(name) for secret in keyring for name in subjects]


@contextlib.contextmanager
def _monitor_of(folder: StateFolder, settings: Settings) -> Iterator[Call | None]:
    """Calls the running monitor, or else one in this process. A replica's folder has none."""
    if settings.redis_url and not folder.database.exists():
        yield None
        return
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, lock := folder.open_lock("monitor"))
        if try_lock(lock):
            try:
                loop = stack.enter_context(opened(settings, server="", expiring=False))
                yield lambda *request: read_response(loop.handle(orjson.dumps(request)))
            except sqlite3.DatabaseError as error:
                raise BadInput(f"the ledger in {folder.path} cannot be used: {error}") from None
            return
        producer = open_producer(folder, settings)
        stack.callback(producer.close)
        yield lambda *request: read_response(
            producer.call(orjson.dumps(request), seconds=CALL_SECONDS)
        )


def _empty_journals(folder: StateFolder, call: Call | None) -> None:
    """Wait until the segments that exist now have been committed and deleted."""
    segments = list(folder.journals.glob(f"*{SUFFIX}"))
    deadline = time.monotonic() + JOURNAL_SECONDS
    try:
        while left := [segment for segment in segments if segment.exists()]:
            if len(left) < len(segments):
                segments, deadline = left, time.monotonic() + JOURNAL_SECONDS
            if time.monotonic() > deadline:
                raise Unavailable(
                    f"the journals in {folder.path} are not being read, so nothing there has been"
                    " erased. Run this again once its server and its monitor are running"
                )
            folder.rotation.touch(0o600)
            if call:
                call("commit", None)
            time.sleep(0.2)
    finally:
        folder.rotation.unlink(missing_ok=True)
