"""A worker's whole view of monitoring: it records, takes feedback and relays the monitor's word."""

import contextlib
import os
import socket
import threading
import time
from collections.abc import Iterator, Sequence

import numpy as np
import orjson
from numpy.typing import NDArray

from evenhand.core.model_version import ModelVersion
from evenhand.core.prediction_log import PredictionLog
from evenhand.core.schemas.events import EventsResult
from evenhand.core.schemas.feedback import FeedbackResult
from evenhand.core.schemas.reference import AdoptRequest, Reference, References, RevertRequest
from evenhand.core.settings import Settings
from evenhand.monitoring.ledger import frames
from evenhand.monitoring.ledger.announcement import Announcement
from evenhand.monitoring.ledger.folder import StateFolder
from evenhand.monitoring.ledger.ids import Signer, unrecorded_ids
from evenhand.monitoring.ledger.journal import Journal
from evenhand.monitoring.ledger.local import LocalLink
from evenhand.monitoring.ledger.spelling import spell
from evenhand.monitoring.ledger.transport import Link
from evenhand.monitoring.prometheus.exposition import exposition
from evenhand.monitoring.worker.context import InputContext, Receipt
from evenhand.monitoring.worker.monitor_client import MonitorClient
from evenhand.monitoring.worker.monitor_supervisor import MonitorSupervisor
from evenhand.monitoring.worker.uploads.handler import UploadHandler

HEARTBEAT_SECONDS = 2.0


class Recorder:
    """Make one in each worker. Between them they keep exactly one monitor running.

    With `serving` false the process classifies nothing, and takes predictions as events. With
    Redis, only such a process runs the monitor; the others are replicas.
    """

    def __init__(self, settings: Settings, *, serving: bool = True) -> None:
        folder = StateFolder(settings)
        self._link = _link(folder, settings)
        # A server's workers are the children of one supervisor.
        self._server = f"{socket.gethostname()}:{os.getppid() if serving else os.getpid()}"
        self._signer = Signer(self._link.ring)
        self._journal = Journal(folder.journals, ledger_bytes=settings.ledger_bytes)
        self._own: dict[int, Announcement] = {}
        self._serving = serving
        self._keeper = None
        if not (serving and settings.redis_url):
            self._keeper = MonitorSupervisor(folder, settings, server=self._server)
        self._line = MonitorClient(folder, self._link, monitor_here=self._keeper is not None)
        self._desk = UploadHandler(
            folder, settings, self._link, self._line, self._own, serving=serving
        )
        self._closing = threading.Event()
        self._pulse = threading.Thread(target=self._beat, name="heartbeat", daemon=True)
        self._pulse.start()

    def register(self, model: ModelVersion, reference: PredictionLog) -> None:
        self._own[model.key] = announcement = Announcement.of(model, reference)
        self._announce(announcement)
        self._line.expect(model)

    def record(
        self, model: ModelVersion, contexts: Sequence[InputContext], scores: NDArray[np.float32]
    ) -> Receipt:
        """Once this returns, no killed process can lose the batch. It never raises or waits."""
        now, count = time.time(), len(contexts)
        if not count:
            return Receipt([], True)
        cells: list[object] = []
        try:
            for groups, subject, input_id, usable in contexts:
                hashed = self._signer.subject(subject) if subject else 0
                cells += (spell(groups), input_id or None, hashed, 1 if usable else 0)
            binary = scores.astype("<f4", copy=False).tobytes()
            address = self._journal.append(
                frames.PREDICTIONS, model.key, now, count, binary, orjson.dumps(cells)
            )
        except OSError, UnicodeError, orjson.JSONEncodeError:
            return Receipt(unrecorded_ids(count), False)
        return Receipt(self._signer.mint(model.key, now, address, count), True)

    def refuse(self, model: ModelVersion, contexts: Sequence[InputContext]) -> None:
        """Count inputs that got no prediction."""
        shape = len(contexts), len(model.classes)
        self.record(model, contexts, np.full(shape, np.nan, np.float32))

    def feedback(self, body: bytes) -> FeedbackResult:
        return self._desk.feedback(body)

    def events(self, model: ModelVersion | None, body: bytes) -> EventsResult:
        """`model` is for the rows that name none."""
        return self._desk.events(model, body)

    def status(self) -> bytes:
        return self._line.snapshot(settled=True).status_json()

    def metrics(self, *, groups: bool) -> bytes:
        models = [announcement.model for announcement in self._own.values()]
        parts = [self._link.samples(model) for model in models if self._serving]
        if self._keeper:
            own = models or [ModelVersion("", "", ())]
            parts += self._line.local_snapshot().families(self._server, own, groups=groups)
        return exposition(parts)

    def reference(self) -> References:
        return References.model_validate(self._line.ask("references"))

    def adopt(self, request: AdoptRequest) -> Reference:
        details = [self._which(request), *request.span(time.time()), request.force]
        return Reference.model_validate(self._line.ask("adopt", details))

    def revert(self, request: RevertRequest) -> Reference:
        return Reference.model_validate(self._line.ask("revert", self._which(request)))

    def export_feedback(self) -> Iterator[bytes]:
        from evenhand.monitoring.worker.feedback_export import manifest

        return manifest(self._line)

    def close(self) -> None:
        """Waits, for some seconds at most, until what was recorded has been passed on."""
        if self._closing.is_set():
            return
        self._closing.set()
        self._pulse.join()
        self._journal.close()
        self._desk.journal.close()
        self._link.close()
        if self._keeper:
            self._keeper.close()

    def _which(self, request: RevertRequest) -> str | None:
        """To a server, the version in use is the one that it serves."""
        served = [own.model.tag for own in self._own.values() if self._serving]
        return request.model or next(iter(served), None)

    def _announce(self, announcement: Announcement) -> None:
        self._journal.announce(announcement)
        self._desk.journal.announce(announcement)
        self._heartbeat(announcement.model)

    def _heartbeat(self, model: ModelVersion) -> None:
        said = orjson.dumps([self._server, self._serving])
        with contextlib.suppress(OSError):
            self._desk.journal.append(frames.HEARTBEAT, model.key, time.time(), 0, b"", said)

    def _beat(self) -> None:
        while not self._closing.wait(HEARTBEAT_SECONDS):
            self._journal.tend()
            self._desk.journal.tend()
            self._signer = Signer(self._link.ring)
            for announcement in list(self._own.values()):
                if self._line.has_lost(announcement.model):
                    self._announce(announcement)
                else:
                    self._heartbeat(announcement.model)


def _link(folder: StateFolder, settings: Settings) -> Link:
    if settings.redis_url is None:
        return LocalLink(folder)
    from evenhand.monitoring.ledger.redis_producer import RedisProducer

    return RedisProducer(folder, settings.redis_url)
