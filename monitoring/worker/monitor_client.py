"""A worker's line to the monitor: its latest snapshot, and answers to questions."""

import time
from collections.abc import Sequence
from typing import Any

import orjson

from evenhand.core.errors import BadInput, Conflict, Unavailable
from evenhand.core.model_version import ModelVersion
from evenhand.monitoring.ledger.folder import StateFolder
from evenhand.monitoring.ledger.snapshot import Snapshot, SnapshotFile
from evenhand.monitoring.ledger.transport import ABSENT, Link

START_SECONDS = 8.0
"""For this long after a start, readers wait for the monitor's first word rather than go without."""
ANSWER_SECONDS = 30.0
LOOK_UP_SECONDS = 5.0
KEYS_AT_ONCE = 20_000


class MonitorClient:
    def __init__(self, folder: StateFolder, link: Link, *, monitor_here: bool) -> None:
        self._link = link
        self._local = SnapshotFile(folder.snapshot)
        self._mirror = SnapshotFile(folder.mirror)
        self._started = time.time()
        self._expected: dict[int, float] = {}
        # A replica cannot know whether a monitor is on its way, so it is less patient.
        self._patience = START_SECONDS if monitor_here else 2.0

    def expect(self, model: ModelVersion) -> None:
        self._expected[model.key] = self._started = time.time()

    def snapshot(self, *, settled: bool = False) -> Snapshot:
        while True:
            both = self._local.read(), self._mirror.read()
            latest = max(both, key=lambda one: (not one.standby, one.updated))
            if not (settled and self._starting(latest)):
                return latest
            time.sleep(0.02)

    def local_snapshot(self) -> Snapshot:
        """The one with metrics."""
        while not (latest := self._local.read()).standby and self._starting(latest):
            time.sleep(0.02)
        return latest

    def has_lost(self, model: ModelVersion) -> bool:
        """True, now and then, while a running monitor does not know a version it was told of."""
        latest = self.snapshot()
        if latest.updated < self._expected.get(model.key, 0) + 5 or model.key in latest.models():
            return False
        self._expected[model.key] = time.time()
        return True

    def ask(self, topic: str, details: Any = None, *, seconds: float = ANSWER_SECONDS) -> Any:
        starting = time.time() < self._started + self._patience
        answer = None
        if starting or not self.snapshot().stale:
            answer = self._link.ask(orjson.dumps([topic, details]), seconds=seconds)
        if answer is None:
            raise Unavailable("the monitor does not answer; the server's log may say why")
        result, refusal = orjson.loads(answer)
        if refusal:
            kinds = {kind.status: kind for kind in (Conflict, Unavailable)}
            raise kinds.get(refusal["status"], BadInput)(refusal["message"], code=refusal["code"])
        return result

    def look_up(self, keys: Sequence[int]) -> list[int]:
        """For each key, the model that predicted it. Without a monitor all are `ABSENT`."""
        found: list[int] = []
        try:
            for start in range(0, len(keys), KEYS_AT_ONCE):
                some = keys[start : start + KEYS_AT_ONCE]
                found += self.ask("look_up", some, seconds=LOOK_UP_SECONDS)
        except Unavailable:
            found += [ABSENT] * (len(keys) - len(found))
        return found

    def _starting(self, latest: Snapshot) -> bool:
        if time.time() > self._started + self._patience:
            return False
        return latest.updated < self._started or not self._expected.keys() <= latest.models().keys()
