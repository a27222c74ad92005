"""The monitor's round: read, publish, commit, and answer questions in the time between."""

import threading
import time
from typing import Any

import orjson

from evenhand.core.errors import BadInput, Unavailable
from evenhand.core.settings import Settings
from evenhand.monitoring.daemon.faults import contained
from evenhand.monitoring.daemon.intake import Intake
from evenhand.monitoring.daemon.label_join import LabelJoiner
from evenhand.monitoring.daemon.publisher import Publisher
from evenhand.monitoring.daemon.references import adopt, describe_all, revert
from evenhand.monitoring.daemon.versions import Versions
from evenhand.monitoring.ledger.folder import StateFolder
from evenhand.monitoring.ledger.local import LocalSource
from evenhand.monitoring.ledger.store import Store
from evenhand.monitoring.ledger.transport import ABSENT, Source

READ_SECONDS = 0.25
COMMIT_SECONDS = 5.0
IDLE_COMMIT_SECONDS = 60.0
"""While only heartbeats come."""
DRAIN_SECONDS = 8.0
PAGE_LABELS = 5_000


class MonitorLoop:
    def __init__(self, settings: Settings, *, server: str) -> None:
        folder = StateFolder(settings)
        self._store = Store(folder.database, settings)
        self._source = _source(folder, settings)
        self._versions = Versions(self._store.database, settings)
        self._joiner = LabelJoiner(self._store, self._versions)
        self._intake = Intake(self._store, self._versions, self._joiner)
        self._publisher = Publisher(
            folder, settings, self._store, self._versions, self._source, server=server
        )
        self._read_at = 0.0
        self._read_until = 0.0
        """Everything recorded before this time has been read."""
        self._commit_at = time.monotonic() + COMMIT_SECONDS

    def run(self, stop: threading.Event) -> None:
        self._source.acknowledge(self._store.cursors)
        while not stop.is_set():
            self._turn()
        self._catch_up(DRAIN_SECONDS)
        self._commit()
        self._publisher.publish(last=True)
        self._source.close()

    def _turn(self) -> None:
        if time.monotonic() >= self._read_at:
            self._read_at = time.monotonic() + READ_SECONDS
            self._read()
            if self._source.behind:
                self._read_at = 0
            if time.monotonic() >= self._commit_at:
                self._commit()
            for watch in self._versions:
                watch.settle()
            self._publisher.publish_if_due()
        if question := self._source.wait(max(0.0, self._read_at - time.monotonic())):
            question.reply(self._answer(question.body))

    def _read(self) -> None:
        started, now = time.monotonic(), time.time()
        excerpts = self._source.read(self._store.cursors)
        if excerpts:
            if self._intake.take(excerpts, now):
                self._commit_at = min(self._commit_at, started + COMMIT_SECONDS)
            self._store.advance(excerpts, now)
        self._publisher.note(excerpts)
        if not self._source.behind and self._source.cut_off_since is None:
            self._read_until = now

    def _catch_up(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        self._read()
        while self._source.behind and time.monotonic() < deadline:
            for watch in self._versions:
                watch.settle()
            self._read()

    def _commit(self) -> None:
        self._store.expire(self._read_until)
        self._versions.save(self._read_until)
        self._store.commit()
        self._source.acknowledge(self._store.cursors)
        self._store.forget_writers(self._read_until)
        self._commit_at = time.monotonic() + IDLE_COMMIT_SECONDS

    def _answer(self, question: bytes) -> bytes:
        refusal: BadInput = Unavailable("the monitor failed at this; see the server's log")
        with contained("answering a worker"):
            try:
                return orjson.dumps([self._result(*orjson.loads(question)), None])
            except BadInput as error:
                refusal = error
        said = {"status": refusal.status, "code": refusal.code, "message": refusal.message}
        return orjson.dumps([None, said])

    def _result(self, topic: str, details: Any) -> Any:
        # Most keys are old, and a read for each question would cost more than the look-up.
        if topic == "look_up" and ABSENT not in (models := self._joiner.look_up(details)):
            return models
        self._catch_up(2.0)
        if topic == "look_up":
            return self._joiner.look_up(details)
        if topic == "export":
            return self._page(after=details)
        if topic == "references":
            return describe_all(self._versions).model_dump()
        if topic == "adopt":
            reference = adopt(self._store, self._versions, *details)
        else:
            reference = revert(self._versions, details)
        self._commit()
        self._publisher.publish()
        return reference.model_dump()

    def _page(self, *, after: int) -> dict[str, Any]:
        found = self._store.labels.exported(after=after, most=PAGE_LABELS)
        return {
            "attributes": sorted(self._store.labels.attributes),
            "rows": [
                (one.input_id, one.label, one.given, one.kind, one.subject, one.model, one.groups)
                for _, one in found
            ],
            "last": found[-1][0] if found else after,
        }


def _source(folder: StateFolder, settings: Settings) -> Source:
    if settings.redis_url is None:
        return LocalSource(folder)
    from evenhand.monitoring.ledger.redis_consumer import RedisConsumer

    return RedisConsumer(folder, settings.redis_url)
