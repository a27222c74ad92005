"""A worker's client for the monitor process."""

import time
from collections.abc import Sequence
from typing import Any

import orjson

from evenhand.core.errors import Unavailable
from evenhand.core.model_version import ModelVersion
from evenhand.monitoring.ledger.folder import StateFolder
from evenhand.monitoring.ledger.snapshot import Snapshot, SnapshotFile
from evenhand.monitoring.ledger.transport import UNANSWERED, Producer, read_response

START_SECONDS = 8.0
"""For this long after a start, readers wait for the monitor's first snapshot."""
ANNOUNCEMENT_SECONDS = 5.0
"""How long an announced version may take to appear in a snapshot."""
CALL_SECONDS = 30.0
LOOK_UP_SECONDS = 5.0
KEYS_PER_CALL, FEW_ADDRESSES = 20_000, 100


class MonitorClient:
    """Reads the monitor's latest snapshot, and makes remote procedure calls to it."""

    def __init__(self, folder: StateFolder, producer: Producer, *, monitor_here: bool) -> None:
        self._producer = producer
        self._local = SnapshotFile(folder.snapshot)
        self._mirror = SnapshotFile(folder.mirror)
        self._started = time.time()
        self._announced_at: dict[int, float] = {}
        # A replica cannot know whether a monitor is on its way, so it waits less.
        self._start_seconds = START_SECONDS if monitor_here else 2.0

    def expect(self, model: ModelVersion) -> None:
        """Have readers wait, as after a start, until a snapshot has this version."""
        self._announced_at[model.key] = self._started = time.time()

    def snapshot(self, *, wait_for_start: bool = False) -> Snapshot:
        """The newer of the local snapshot and the one mirrored from Redis."""
        while True:
            both = self._local.read(), self._mirror.read()
            latest = max(both, key=lambda one: one.updated)
            if not (wait_for_start and self._starting(latest)):
                return latest
            time.sleep(0.02)

    def local_snapshot(self) -> Snapshot:
        """The snapshot of this folder's own monitor. The mirrored one has no metrics."""
        while self._starting(latest := self._local.read()):
            time.sleep(0.02)
        return latest

    def needs_announcing(self, model: ModelVersion) -> bool:
        """Whether a running monitor does not know a version that was announced to it."""
        latest = self.snapshot()
        overdue = latest.updated >= self._announced_at.get(model.key, 0) + ANNOUNCEMENT_SECONDS
        return overdue and model.key not in latest.models()

    def record_announcement(self, model: ModelVersion) -> None:
        self._announced_at[model.key] = time.time()

    def call(self, method: str, params: Any = None, *, seconds: float = CALL_SECONDS) -> Any:
        """Call one of the monitor's methods. An error that it returns is raised here."""
        starting = time.time() < self._started + self._start_seconds
        response = None
        if starting or not self.snapshot().stale:
            response = self._producer.call(orjson.dumps([method, params]), seconds=seconds)
        return read_response(response)

    def look_up(self, keys: Sequence[int]) -> list[int]:
        """For each key or address, its model. Without a monitor all are `UNANSWERED`."""
        found: list[int] = []
        try:
            for start in range(0, len(keys), KEYS_PER_CALL):
                batch = keys[start : start + KEYS_PER_CALL]
                # A label by address is kept without an answer too, so a few do not wait long.
                brief = len(batch) < FEW_ADDRESSES and min(batch) > 0
                found += self.call("look_up", batch, seconds=1 if brief else LOOK_UP_SECONDS)
        except Unavailable:
            found += [UNANSWERED] * (len(keys) - len(found))
        return found

    def _starting(self, latest: Snapshot) -> bool:
        if time.time() > self._started + self._start_seconds:
            return False
        return (
            latest.updated < self._started
            or not self._announced_at.keys() <= latest.models().keys()
        )
