"""The monitor's main loop."""

import contextlib
import threading
import time
from functools import partial
from typing import Any

import orjson

from evenhand.core.errors import BadInput, Unavailable
from evenhand.core.group_registry import common_spellings
from evenhand.core.settings import Settings
from evenhand.monitoring.daemon.faults import isolate_faults
from evenhand.monitoring.daemon.ingestion import Ingester
from evenhand.monitoring.daemon.label_join import LabelJoiner
from evenhand.monitoring.daemon.publisher import SnapshotPublisher
from evenhand.monitoring.daemon.references import adopt, describe_all, revert
from evenhand.monitoring.daemon.version_registry import VersionRegistry
from evenhand.monitoring.ledger.erasure import Erasure
from evenhand.monitoring.ledger.folder import StateFolder, write_atomically
from evenhand.monitoring.ledger.local_transport import LocalConsumer
from evenhand.monitoring.ledger.recovery import restore
from evenhand.monitoring.ledger.scrubbing import Scrubber
from evenhand.monitoring.ledger.store import LedgerStore
from evenhand.monitoring.ledger.transport import ABSENT, Consumer
from evenhand.monitoring.ledger.watchdog import beat

READ_SECONDS = 0.25
COMMIT_SECONDS = 5.0
IDLE_COMMIT_SECONDS = 60.0
"""The commit interval while only heartbeats arrive."""
DRAIN_SECONDS = 8.0
PAGE_LABELS = 5_000
SAVED_SETTINGS = {"alerts", "positive", "threshold", "favourable", "ledger_bytes"}
"""What a command needs to read the journals as this monitor would."""


class MonitorLoop:
    """Reads the journals, commits and publishes, and serves workers' requests in between."""

    def __init__(self, settings: Settings, *, server: str, expiring: bool = True) -> None:
        """Without `expiring` it drops nothing, for a command that may not know the limits."""
        self._folder = folder = StateFolder(settings)
        self._settings, self._expiring = settings, expiring
        self._store = LedgerStore(folder.database, settings, on_progress=partial(beat, folder))
        self._consumer = _open_consumer(folder, settings)
        self._versions = VersionRegistry(self._store.database, settings, self._store.losses)
        self._joiner = LabelJoiner(self._store, self._versions)
        self._ingester = Ingester(self._store, self._versions, self._joiner)
        self._publisher = SnapshotPublisher(
            folder, settings, self._store, self._versions, self._consumer, server=server
        )
        self._read_at = 0.0
        self._read_until = 0.0
        """Everything recorded before this time has been read."""
        self._commit_at = time.monotonic() + COMMIT_SECONDS

    def run(self, stop: threading.Event) -> None:
        with contextlib.suppress(OSError):
            saved = self._settings.model_dump_json(include=SAVED_SETTINGS)
            write_atomically(self._folder.path / "settings.json", saved.encode())
        self._store.shrink()
        self._consumer.acknowledge(self._store.cursors)
        with contextlib.closing(Scrubber(self._folder.database)) as scrubber:
            while not stop.is_set() and self._folder.database.exists():
                beat(self._folder)
                scrubber.raise_if_damaged()
                self._step()
        if not stop.is_set():
            return
        self._catch_up(DRAIN_SECONDS)
        self._commit()
        self._publisher.publish(last=True)

    def close(self) -> None:
        """What is not committed is lost, unless the file was deleted: then all is written anew."""
        with contextlib.closing(self._store.database), contextlib.closing(self._consumer):
            if not self._folder.database.exists():
                self._folder.put_back()
                self._versions.save(0)
                self._store.commit()
                restore(self._store.database, self._folder.database)

    def _step(self) -> None:
        if time.monotonic() >= self._read_at:
            self._read_at = time.monotonic() + READ_SECONDS
            self._read()
            if self._consumer.has_backlog:
                self._read_at = 0
            if time.monotonic() >= self._commit_at:
                self._commit()
            for version in self._versions:
                version.flush()
            self._publisher.publish_if_due()
        if request := self._consumer.next_request(max(0.0, self._read_at - time.monotonic())):
            request.reply(self.handle(request.body))

    def _read(self) -> None:
        started, now = time.monotonic(), time.time()
        if (jump := self._store.clock.tick(now)) == "back":
            self._store.rewind(now)
        for version in self._versions if jump else ():
            version.rewind(now) if jump == "back" else version.remember_statistics()
        slices = self._consumer.read(self._store.cursors)
        if slices:
            if self._ingester.ingest(slices, now):
                self._commit_at = min(self._commit_at, started + COMMIT_SECONDS)
            self._store.advance(slices, now)
        self._publisher.record_lag(slices)
        if not self._consumer.has_backlog and self._consumer.disconnected_since is None:
            self._read_until = now

    def _catch_up(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        self._read()
        while self._consumer.has_backlog and time.monotonic() < deadline:
            beat(self._folder)
            for version in self._versions:
                version.flush()
            self._read()

    def _commit(self) -> None:
        now = self._store.clock.at_most(self._read_until) if self._expiring else 0.0
        if self._expiring:
            self._store.expire(now)
        self._versions.save(now)
        self._store.commit()
        self._consumer.acknowledge(self._store.cursors)
        self._store.forget_writers(now)
        self._commit_at = time.monotonic() + IDLE_COMMIT_SECONDS

    def handle(self, request: bytes) -> bytes:
        failure: BadInput = Unavailable("the monitor failed at this; see the server's log")
        with isolate_faults("answering a worker"):
            try:
                return orjson.dumps([self._dispatch(*orjson.loads(request)), None])
            except BadInput as error:
                failure = error
        fields = {"status": failure.status, "code": failure.code, "message": failure.message}
        return orjson.dumps([None, fields])

    def _dispatch(self, method: str, params: Any) -> Any:
        # Most keys are old, and a read for each request would cost more than the look-up.
        if method == "look_up" and ABSENT not in (models := self._joiner.look_up(params)):
            return models
        self._catch_up(2.0)
        if method == "look_up":
            # With Redis, a replica that is cut off may still hold the prediction.
            all_read = not (self._settings.redis_url or self._consumer.has_backlog)
            return self._joiner.look_up(params, all_read=all_read)
        if method == "commit":
            self._commit()
            return None
        if method == "erase":
            return self._erase(Erasure(set(params[0]), set(params[1])), after=params[2])
        if method == "export":
            return self._export_page(after=params)
        if method == "references":
            return describe_all(self._versions).model_dump()
        if method == "adopt":
            reference = adopt(self._store, self._versions, *params)
        else:
            reference = revert(self._versions, params)
        self._commit()
        self._publisher.publish()
        return reference.model_dump()

    def _erase(self, erasure: Erasure, *, after: int) -> tuple[int, int, int | None]:
        """One page. After the last, the file is written anew, since deleted rows leave traces."""
        predictions, labels, following = erasure.predictions(self._store, after=after)
        if following is None:
            labels += erasure.labels(self._store)
            self._versions.forget_subjects(erasure.subjects)
        self._commit()
        if following is None:
            self._store.purge()
        return predictions, labels, following

    def _export_page(self, *, after: int) -> dict[str, Any]:
        found = self._store.labels.exported(after=after, limit=PAGE_LABELS)
        if not all(label for _, label in found):  # the damaged ones are gone now
            return self._export_page(after=after)
        return {
            "attributes": sorted(self._store.labels.attributes),
            "groups": [] if after else self._monitored_groups(),
            "rows": [
                (one.input_id, one.label, one.given, one.kind, one.subject, one.model, one.groups)
                for _, one in found
                if one
            ],
            "last": found[-1][0] if found else after,
        }

    def _monitored_groups(self) -> list[tuple[str, list[str]]]:
        """Each attribute with its groups, spelt as `/status` shows them for the version in use."""
        registries = [version.counters.groups for version in self._versions.ordered()]
        return list(common_spellings(registries).items())


def _open_consumer(folder: StateFolder, settings: Settings) -> Consumer:
    if settings.redis_url is None:
        return LocalConsumer(folder)
    from evenhand.monitoring.ledger.redis_consumer import RedisConsumer

    return RedisConsumer(folder, settings.redis_url)
