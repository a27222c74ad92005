"""The recorder, which is a serving worker's only interface to monitoring."""

import contextlib
import os
import socket
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import orjson
from numpy.typing import NDArray

from evenhand.core.log_format import LogFormat
from evenhand.core.model_version import ModelVersion
from evenhand.core.prediction_log import PredictionLog
from evenhand.core.schemas.events import EventsResult
from evenhand.core.schemas.feedback import FeedbackResult
from evenhand.core.schemas.reference import AdoptRequest, Reference, References, RevertRequest
from evenhand.core.schemas.status import LeftOutReason
from evenhand.core.settings import Settings
from evenhand.monitoring.ledger import frames
from evenhand.monitoring.ledger.announcement import Announcement
from evenhand.monitoring.ledger.folder import StateFolder
from evenhand.monitoring.ledger.group_encoding import encode_groups
from evenhand.monitoring.ledger.ids import IdSigner, unrecorded_ids
from evenhand.monitoring.ledger.journal import Journal
from evenhand.monitoring.ledger.producers import open_producer
from evenhand.monitoring.prometheus.exposition import exposition
from evenhand.monitoring.worker.context import InputContext, Receipt
from evenhand.monitoring.worker.monitor_client import MonitorClient
from evenhand.monitoring.worker.monitor_supervisor import MonitorSupervisor
from evenhand.monitoring.worker.uploads.handler import UploadHandler

HEARTBEAT_SECONDS = 2.0


class Recorder:
    """Records a worker's predictions and feedback, and serves the monitor's status and metrics.

    Make one in each worker. Between them they keep exactly one monitor running.

    With `serving` false the process classifies nothing, and takes predictions as events. With
    Redis, only such a process runs the monitor; the others are replicas.
    """

    def __init__(
        self, settings: Settings, *, serving: bool = True, log_format: LogFormat | None = None
    ) -> None:
        """`log_format` is that of events."""
        self._folder = folder = StateFolder(settings)
        if settings.redis_url:
            from evenhand.monitoring.ledger.redis_protocol import check_at_start

            check_at_start(settings.redis_url, claim_for=None if serving else folder.secret)
        self._producer = open_producer(folder, settings)
        # A server's workers are the children of one process.
        self._server = f"{socket.gethostname()}:{os.getppid() if serving else os.getpid()}"
        self._signer = IdSigner(self._producer.keyring)
        self._prediction_journal = Journal(folder.journals, ledger_bytes=settings.ledger_bytes)
        # Uploads have a journal of their own, so that a large one never holds up predictions.
        self._upload_journal = Journal(folder.journals, ledger_bytes=settings.ledger_bytes)
        self._registered: dict[int, Announcement] = {}
        self._serving = serving
        self._left_out: Counter[tuple[int, LeftOutReason]] = Counter()
        self._reported: Counter[tuple[int, LeftOutReason]] = Counter()
        """What the journal has of `_left_out`. Each of the two has one thread that writes it."""
        self._supervisor = None
        if not (serving and settings.redis_url):
            self._supervisor = MonitorSupervisor(folder, settings, server=self._server)
        self._client = MonitorClient(
            folder, self._producer, monitor_here=self._supervisor is not None
        )
        self._uploads = UploadHandler(
            self._upload_journal,
            settings,
            self._producer,
            self._client,
            self._registered,
            serving=serving,
            log_format=log_format or LogFormat(outcomes=settings.outcomes),
        )
        self._closing = threading.Event()
        self._heartbeats = threading.Thread(
            target=self._run_heartbeats, name="heartbeat", daemon=True
        )
        self._heartbeats.start()

    def register(self, model: ModelVersion, reference: PredictionLog) -> None:
        """Announce a model version and its reference. Call it before recording for that version."""
        self._registered[model.key] = announcement = Announcement.of(model, reference)
        self._announce(announcement)
        self._client.expect(model)

    def keep_files(self) -> None:
        """Take note of the state folder's small files, and put them back if it was deleted."""
        with contextlib.suppress(OSError):
            self._folder.put_back()

    def record(
        self,
        model: ModelVersion,
        contexts: Sequence[InputContext],
        scores: NDArray[np.float32],
        predicted: NDArray[np.int32] | None = None,
    ) -> Receipt:
        """Write a batch of predictions to the journal. It never raises or waits.

        Once it returns, no killed process can lose the batch. Without `predicted`, each row has the
        class of its highest score.
        """
        now, count = time.time(), len(contexts)
        if not count:
            return Receipt([], True)
        cells: list[object] = []
        try:
            for groups, subject, input_id, usable, _ in contexts:
                hashed = self._signer.subject(subject) if subject else 0
                cells += (encode_groups(groups), input_id or None, hashed, 1 if usable else 0)
            binary = scores.astype("<f4", copy=False).tobytes()
            if predicted is not None:
                binary += predicted.astype("<i4", copy=False).tobytes()
            address = self._prediction_journal.append(
                frames.PREDICTIONS, model.key, now, count, binary, orjson.dumps(cells)
            )
        except OSError, UnicodeError, orjson.JSONEncodeError:
            self._left_out[model.key, "unrecorded"] += count
            return Receipt(unrecorded_ids(count), False)
        return Receipt(self._signer.mint(model.key, now, address, count), True)

    def skip(self, model: ModelVersion, count: int) -> Receipt:
        """Count inputs that their sender asked not to record."""
        self._left_out[model.key, "opted_out"] += count
        return Receipt(unrecorded_ids(count), False)

    def refuse(self, model: ModelVersion, contexts: Sequence[InputContext]) -> None:
        """Count inputs that got no prediction."""
        shape = len(contexts), len(model.classes)
        self.record(model, contexts, np.full(shape, np.nan, np.float32))

    def feedback(self, body: bytes) -> FeedbackResult:
        return self._uploads.feedback(body)

    def events(self, model: ModelVersion | None, body: bytes) -> EventsResult:
        """Take predictions made elsewhere. `model` is the version of the rows that name none."""
        return self._uploads.events(model, body)

    def status(self) -> bytes:
        return self._client.snapshot(wait_for_start=True).status_json()

    def metrics(self, *, groups: bool) -> bytes:
        models = [announcement.model for announcement in self._registered.values()]
        parts = [self._producer.samples(model) for model in models if self._serving]
        if self._supervisor:
            own = models or [ModelVersion("", "", ())]
            parts += self._client.local_snapshot().families(self._server, own, groups=groups)
        return exposition(parts)

    def reference(self) -> References:
        return References.model_validate(self._client.call("references"))

    def adopt(self, request: AdoptRequest) -> Reference:
        params = [self._version_tag(request), *request.span(time.time()), request.force]
        return Reference.model_validate(self._client.call("adopt", params))

    def revert(self, request: RevertRequest) -> Reference:
        return Reference.model_validate(self._client.call("revert", self._version_tag(request)))

    def export_feedback(self) -> Iterator[bytes]:
        from evenhand.monitoring.worker.feedback_export import export_manifest

        return export_manifest(self._client)

    def close(self) -> None:
        """Wait, for some seconds at most, until what was recorded has been passed on."""
        if self._closing.is_set():
            return
        self._closing.set()
        self._heartbeats.join()
        self._report_left_out()
        self._prediction_journal.close()
        self._upload_journal.close()
        self._producer.close()
        if self._supervisor:
            self._supervisor.close()

    def _version_tag(self, request: RevertRequest) -> str | None:
        """The version that a request names, or else the one that this worker serves."""
        served = [own.model.tag for own in self._registered.values() if self._serving]
        return request.model or next(iter(served), None)

    def _announce(self, announcement: Announcement) -> None:
        self._prediction_journal.announce(announcement)
        self._upload_journal.announce(announcement)
        self._write_heartbeat(announcement.model)

    def _write_heartbeat(self, model: ModelVersion) -> None:
        payload = orjson.dumps([self._server, self._serving])
        with contextlib.suppress(OSError):
            self._upload_journal.append(frames.HEARTBEAT, model.key, time.time(), 0, b"", payload)

    def _report_left_out(self) -> None:
        for (model, reason), rows in (Counter(dict(self._left_out)) - self._reported).items():
            with contextlib.suppress(OSError):
                payload = orjson.dumps({reason: rows})
                self._upload_journal.append(frames.LEFT_OUT, model, time.time(), 0, b"", payload)
                self._reported[model, reason] += rows

    def _run_heartbeats(self) -> None:
        while not self._closing.wait(HEARTBEAT_SECONDS):
            self.keep_files()
            for journal in (self._prediction_journal, self._upload_journal):
                journal.rotate_if_due(now=self._folder.rotation.exists())
            self._signer = IdSigner(self._producer.keyring)
            self._report_left_out()
            for announcement in list(self._registered.values()):
                if self._client.needs_announcing(announcement.model):
                    self._client.record_announcement(announcement.model)
                    self._announce(announcement)
                else:
                    self._write_heartbeat(announcement.model)
