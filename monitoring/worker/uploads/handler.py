"""Handles the bodies of `/feedback` and `/events`."""

import contextlib
import time
from collections.abc import Iterator, Mapping

import orjson

from evenhand.core.errors import BadInput, TooLarge, Unavailable
from evenhand.core.log_format import LogFormat
from evenhand.core.model_version import ModelVersion
from evenhand.core.schemas.events import EventsResult
from evenhand.core.schemas.feedback import FeedbackResult
from evenhand.core.settings import Settings
from evenhand.monitoring.ledger import frames
from evenhand.monitoring.ledger.announcement import Announcement
from evenhand.monitoring.ledger.ids import IdSigner
from evenhand.monitoring.ledger.journal import Journal
from evenhand.monitoring.ledger.store import DAY
from evenhand.monitoring.ledger.transport import Producer
from evenhand.monitoring.worker.monitor_client import MonitorClient
from evenhand.monitoring.worker.uploads.feedback import read_feedback
from evenhand.monitoring.worker.uploads.validation import FeedbackValidator

LABELS_PER_FRAME = 10_000
FRESH_SECONDS = 10.0
"""The ledger is trusted to get a prediction this young, if made since this worker started."""


class UploadHandler:
    """Validates uploads, and writes what it accepts to a journal.

    Whatever it acknowledges has been synced to disk.
    """

    def __init__(
        self,
        journal: Journal,
        settings: Settings,
        producer: Producer,
        client: MonitorClient,
        registered: Mapping[int, Announcement],
        *,
        serving: bool,
        log_format: LogFormat,
    ) -> None:
        self._log_format = log_format
        self._journal = journal
        self._retention_seconds = settings.ledger_days * DAY
        self._producer = producer
        self._client = client
        self._registered = registered
        self._added_by_events: dict[int, ModelVersion] = {}
        """Versions that only events have named. They use a registered version's reference."""
        self._serving = serving
        self._started = time.time() - 0.001  # ids have whole milliseconds

    def feedback(self, body: bytes) -> FeedbackResult:
        now, upload, snapshot = (
            time.time(),
            read_feedback(body, self._log_format),
            self._client.snapshot(),
        )
        validator = FeedbackValidator(
            signer=IdSigner(self._producer.keyring),
            models=snapshot.models() | self._added_by_events | self._registered_models(),
            expired_until=max(snapshot.expired_until, now - self._retention_seconds),
            fresh_since=max(self._started, now - FRESH_SECONDS),
            look_up=self._client.look_up,
            has_event_ids=snapshot.has_event_ids or (bool(self._registered) and not self._serving),
        )
        labels, result = validator.validate(upload)
        outcomes, model = result.model_dump(exclude={"refusals"}), next(iter(self._registered), 0)
        with self._writing():
            for start in range(0, max(len(labels), 1), LABELS_PER_FRAME):
                batch = labels[start : start + LABELS_PER_FRAME]
                once = {"outcomes": outcomes, "missing": validator.missing}
                text = orjson.dumps({"labels": batch} | ({"outcomes": {}} if start else once))
                self._journal.append(frames.LABELS, model, now, 0, b"", text, sync=True)
        return result

    def events(self, model: ModelVersion | None, body: bytes) -> EventsResult:
        from evenhand.monitoring.worker.uploads.events import read_events

        now, snapshot = time.time(), self._client.snapshot(wait_for_start=True)
        monitored = snapshot.models()
        known = monitored | self._added_by_events | self._registered_models()
        try:
            batches, result = read_events(
                body,
                default=model,
                known=known.values(),
                signer=IdSigner(self._producer.keyring),
                now=now,
                log_format=self._log_format,
            )
        except BadInput as error:
            # A sender is expected to split what is too large, and to send it again.
            if (default := model or next(iter(known.values()), None)) and not isinstance(
                error, TooLarge
            ):
                with contextlib.suppress(OSError):
                    self._count_invalid(default, max(body.strip().count(b"\n"), 1), now)
            raise
        with self._writing():
            for version, refused, rows, packed in batches:
                announced = version.key in self._added_by_events and version.key in monitored
                if model and rows and version.key not in self._registered and not announced:
                    reference = self._registered[model.key].reference
                    self._journal.announce(
                        Announcement(version, reference, fallback_reference=True)
                    )
                    self._added_by_events[version.key] = version
                if refused:
                    is_known = rows or version.key in known
                    self._count_invalid(version if is_known else model or version, refused, now)
                if rows:
                    self._journal.append(frames.EVENTS, version.key, now, rows, *packed, sync=True)
        return result

    def _count_invalid(self, version: ModelVersion, rows: int, now: float) -> None:
        payload = orjson.dumps({"invalid": rows})
        self._journal.append(frames.LEFT_OUT, version.key, now, 0, b"", payload)

    def _registered_models(self) -> dict[int, ModelVersion]:
        return {key: announcement.model for key, announcement in self._registered.items()}

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Unavailable(f"the ledger takes no writes now ({error.strerror})") from None
