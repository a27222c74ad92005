"""Ingestion of journal frames into the ledger."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from evenhand.core.categorical import MISSING
from evenhand.monitoring.daemon.deduplication import mark_duplicate_events, mark_retries
from evenhand.monitoring.daemon.faults import isolate_faults
from evenhand.monitoring.daemon.label_join import LabelJoiner
from evenhand.monitoring.daemon.lateness import upload_ends
from evenhand.monitoring.daemon.version_registry import VersionRegistry
from evenhand.monitoring.daemon.version_state import VersionState
from evenhand.monitoring.ledger import frames
from evenhand.monitoring.ledger.announcement import Announcement
from evenhand.monitoring.ledger.clock import STEP_SECONDS
from evenhand.monitoring.ledger.frames import Frame
from evenhand.monitoring.ledger.ids import event_keys, input_keys, namespaced_keys
from evenhand.monitoring.ledger.journal_reader import JournalSlice
from evenhand.monitoring.ledger.label_store import ReceivedLabel
from evenhand.monitoring.ledger.rows import EVENT_ID, INPUT_ID, LedgerRows, unpack_events
from evenhand.monitoring.ledger.store import RETRY_SECONDS, LedgerStore

type FrameRun = list[Frame]
"""Frames of one journal, kind and model, whose addresses follow one another."""


class _UnpackedRun(NamedTuple):
    """A run's rows, the labels that came with them, and each row's `upload_ends`."""

    rows: LedgerRows
    labels: list[ReceivedLabel]
    upload_ends: NDArray[np.float64]


class Ingester:
    """Stores the frames' predictions, counts each once, and passes labels on to be joined."""

    def __init__(self, store: LedgerStore, versions: VersionRegistry, joiner: LabelJoiner) -> None:
        self._store = store
        self._versions = versions
        self._joiner = joiner

    def ingest(self, slices: Sequence[JournalSlice], now: float) -> bool:
        """Apply announcements, then predictions, then labels. False if all were heartbeats."""
        runs: defaultdict[int, list[FrameRun]] = defaultdict(list)
        others: list[Frame] = []
        for run in _runs(slices):
            if run[0].kind in (frames.PREDICTIONS, frames.EVENTS):
                runs[run[0].model].append(run)
            elif run[0].kind not in (frames.DAMAGED, frames.UNFINISHED):
                others += run
        others.sort(key=attrgetter("time"))
        sent: list[ReceivedLabel] = []
        for frame in sorted(others, key=lambda frame: frame.kind != frames.MODEL):
            with isolate_faults("reading a frame"):
                sent += self._apply_frame(frame, min(frame.time, now))
        labels: list[ReceivedLabel] = []
        for key, own in runs.items():
            if version := self._versions.get(key):
                with isolate_faults("storing predictions", version.count_failure):
                    labels += self._store_rows(version, own, now)
            else:
                rows = sum(frame.rows for run in own for frame in run)
                cause = "their version is unknown until it is announced again"
                self._store.losses.count("damaged_journal", rows, cause)
        with isolate_faults("joining labels"):
            self._joiner.join(labels + sent)
        return bool(runs) or any(frame.kind != frames.HEARTBEAT for frame in others)

    def _apply_frame(self, frame: Frame, time: float) -> list[ReceivedLabel]:
        """Apply an announcement, a heartbeat or a count, or return a feedback frame's labels."""
        if frame.kind == frames.MODEL:
            self._versions.announce(Announcement.unpack(frame.binary, frame.text), time)
            return []
        payload, version = orjson.loads(frame.text), self._versions.get(frame.model)
        if frame.kind == frames.HEARTBEAT:
            if version:
                version.lifecycle.record_heartbeat(*payload, time=time)
            return []
        if frame.kind == frames.LEFT_OUT:
            if version:
                version.leave_out(payload)
            return []
        lost = sum(made > self._store.expired_until for made in payload.get("missing", ()))
        self._store.losses.count("missing_prediction", lost, "labels came for missing predictions")
        if version := version or next(iter(self._versions.ordered()), None):
            version.count_outcomes(payload["outcomes"])
        return [
            ReceivedLabel(t, label, kind, groups, time)
            for t, label, kind, groups in payload["labels"]
        ]

    def _store_rows(
        self, version: VersionState, runs: list[FrameRun], now: float
    ) -> list[ReceivedLabel]:
        """Store and count the rows. Returns the labels that came with them or were pending."""
        model, store = version.model, self._store
        unpacked = [_unpack(run, model.classes, now) for run in runs]
        written = LedgerRows.concatenate([part.rows for part in unpacked])
        order = np.argsort(written.table["time"], kind="stable")
        rows, arrived = written[order], min(now, max(run[-1].time for run in runs))

        named, keys = _keyed(rows, EVENT_ID)
        wanted = keys.tolist() if store.labels.pending else []
        if len(keys):
            version.lifecycle.record_event_ids()
        keys = namespaced_keys(model.key, keys)
        fresh = mark_duplicate_events(rows, named, keys, store)
        store.keys.add(keys[fresh], rows.table["address"][named[fresh]], now=arrived)

        named, keys = _keyed(rows, INPUT_ID)
        wanted += keys.tolist() if store.labels.pending else []
        if len(keys):
            version.lifecycle.record_input_ids()
        keys = namespaced_keys(model.key, keys)
        since = min(run[0].time for run in runs) - RETRY_SECONDS
        fresh = mark_retries(
            rows,
            named,
            keys,
            store,
            model=model.key,
            since=since,
            count_retry=version.lifecycle.count_retry,
        )
        store.keys.add(keys[fresh], rows.table["address"][named[fresh]], now=arrived)

        written.set_originals(order, rows.table["original"])
        labels, start = store.labels.take_pending(range(0), wanted), 0
        for run, (part, given, _) in zip(runs, unpacked, strict=True):
            store.chunks.add(model.key, written[start : start + len(part)], arrived=arrived)
            addresses = range(run[0].address, run[0].address + len(part))
            labels += store.labels.take_pending(addresses, ()) + given
            start += len(part)
        ends = np.concatenate([part.upload_ends for part in unpacked])[order]
        version.observe(rows, ends, arrived=arrived)
        return labels


def _runs(slices: Sequence[JournalSlice]) -> Iterator[FrameRun]:
    latest: dict[str, FrameRun] = {}
    for piece in slices:
        for frame in piece.frames:
            run = latest.setdefault(piece.writer, [])
            if run and (
                frame.address != run[-1].address + run[-1].rows
                or frame.kind != run[-1].kind
                or frame.model != run[-1].model
            ):
                yield run
                run = latest[piece.writer] = []
            run.append(frame)
    yield from latest.values()


def _unpack(run: FrameRun, classes: tuple[str, ...], now: float) -> _UnpackedRun:
    labels: list[ReceivedLabel] = []
    if run[0].kind == frames.PREDICTIONS:
        rows = LedgerRows.of_predictions(run, classes=len(classes))
        ends = np.full(len(rows), np.nan)
    else:
        parts = [unpack_events(frame, classes=len(classes)) for frame in run]
        rows = LedgerRows.concatenate([rows for rows, _ in parts])
        ends = np.concatenate(
            [
                upload_ends(part.table["time"], written=frame.time)
                for frame, (part, _) in zip(run, parts, strict=True)
            ]
        )
        labels = [
            ReceivedLabel(address, classes[code], "sample", "", min(frame.time, now))
            for frame, (_, codes) in zip(run, parts, strict=True)
            for address, code in enumerate(codes.tolist(), frame.address)
            if code != MISSING
        ]
    if max(frame.time for frame in run) > now + STEP_SECONDS:  # the writer's clock was ahead
        rows.table["time"] = np.minimum(rows.table["time"], now)
    rows.assign_addresses(first=run[0].address)
    return _UnpackedRun(rows, labels, ends)


def _keyed(rows: LedgerRows, column: int) -> tuple[NDArray[np.intp], NDArray[np.int64]]:
    """The rows that have an id in this column and are not duplicates, and the ids' keys."""
    named = np.flatnonzero(rows.texts[:, column].astype(bool) & (rows.table["original"] == 0))
    names = rows.texts[named, column].tolist()
    return named, event_keys(names) if column == EVENT_ID else input_keys(names)
