"""Reaches a ledger's monitor from a command."""

import contextlib
import os
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import orjson

from evenhand.core.errors import BadInput
from evenhand.core.settings import Settings
from evenhand.monitoring.daemon.opening import opened
from evenhand.monitoring.ledger.folder import StateFolder, try_lock
from evenhand.monitoring.ledger.producers import open_producer
from evenhand.monitoring.ledger.transport import read_response

type Call = Callable[[str, Any], Any]


def uses_redis(path: Path, state: Path) -> bool:
    return path.name == "redis" and path != state


def settings_of(path: Path, state: Path, given: Settings) -> Settings:
    """Those that its monitor last had, since other limits or tolerances would drop records."""
    fields = given.model_dump()
    with contextlib.suppress(FileNotFoundError, ValueError):
        fields |= orjson.loads((path / "settings.json").read_bytes())
    with_redis = uses_redis(path, state)
    if with_redis and not given.redis_url:
        raise BadInput(f"{path} is used with Redis; set EVENHAND_REDIS_URL as its server has it")
    own = {
        "state": path.parent if with_redis else path,
        "redis_url": given.redis_url if with_redis else None,
    }
    return Settings.model_validate(fields).model_copy(update=own)


@contextlib.contextmanager
def monitor_of(folder: StateFolder, settings: Settings, *, seconds: float) -> Iterator[Call]:
    """Calls the running monitor, or else one in this process."""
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
        yield lambda *request: read_response(producer.call(orjson.dumps(request), seconds=seconds))
