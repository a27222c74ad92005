"""Takes uploads into a journal of their own, so that a large one never holds up predictions."""

import contextlib
import time
from collections.abc import Iterator, Mapping

import orjson

from evenhand.core.errors import Unavailable
from evenhand.core.model_version import ModelVersion
from evenhand.core.schemas.events import EventsResult
from evenhand.core.schemas.feedback import FeedbackResult
from evenhand.core.settings import Settings
from evenhand.monitoring.ledger import frames
from evenhand.monitoring.ledger.announcement import Announcement
from evenhand.monitoring.ledger.folder import StateFolder
from evenhand.monitoring.ledger.ids import Signer
from evenhand.monitoring.ledger.journal import Journal
from evenhand.monitoring.ledger.store import DAY
from evenhand.monitoring.ledger.transport import Link
from evenhand.monitoring.worker.monitor_client import MonitorClient
from evenhand.monitoring.worker.uploads.feedback import read_feedback
from evenhand.monitoring.worker.uploads.verdicts import Judge

LABELS_A_FRAME = 20_000


class UploadHandler:
    def __init__(
        self,
        folder: StateFolder,
        settings: Settings,
        link: Link,
        line: MonitorClient,
        own: Mapping[int, Announcement],
        *,
        serving: bool,
    ) -> None:
        self.journal = Journal(folder.journals, ledger_bytes=settings.ledger_bytes)
        self._kept_seconds = settings.ledger_days * DAY
        self._link = link
        self._line = line
        self._own = own
        self._borrowers: dict[int, ModelVersion] = {}
        self._serving = serving

    def feedback(self, body: bytes) -> FeedbackResult:
        """What this acknowledges has reached the disk."""
        now, upload, snapshot = time.time(), read_feedback(body), self._line.snapshot()
        judge = Judge(
            signer=Signer(self._link.ring),
            models=snapshot.models() | self._borrowers | self._own_models(),
            expired_until=max(snapshot.expired_until, now - self._kept_seconds),
            look_up=self._line.look_up,
            foreign_ids=snapshot.foreign_ids or (bool(self._own) and not self._serving),
        )
        labels, result = judge.weigh(upload)
        outcomes, model = result.model_dump(exclude={"refusals"}), next(iter(self._own), 0)
        with self._writing():
            for start in range(0, max(len(labels), 1), LABELS_A_FRAME):
                some = labels[start : start + LABELS_A_FRAME]
                text = orjson.dumps({"labels": some, "outcomes": {} if start else outcomes})
                self.journal.append(frames.LABELS, model, now, 0, b"", text, sync=True)
        return result

    def events(self, model: ModelVersion | None, body: bytes) -> EventsResult:
        from evenhand.monitoring.worker.uploads.events import read_events

        now, snapshot = time.time(), self._line.snapshot(settled=True)
        known = snapshot.models() | self._borrowers | self._own_models()
        batches, result = read_events(
            body, default=model, known=known.values(), signer=Signer(self._link.ring), now=now
        )
        with self._writing():
            for version, rows, packed in batches:
                told = version.key in self._borrowers and version.key in snapshot.models()
                if model and version.key not in self._own and not told:
                    lent = self._own[model.key].reference
                    self.journal.announce(Announcement(version, lent, borrowed=True))
                    self._borrowers[version.key] = version
                self.journal.append(frames.EVENTS, version.key, now, rows, *packed, sync=True)
        return result

    def _own_models(self) -> dict[int, ModelVersion]:
        return {key: announcement.model for key, announcement in self._own.items()}

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Unavailable(f"the ledger takes no writes now ({error.strerror})") from None
