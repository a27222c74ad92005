"""From the journals' frames to rows in the ledger, each counted once."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter

import numpy as np
import orjson
from numpy.typing import NDArray

from evenhand.core.categorical import MISSING
from evenhand.monitoring.daemon.faults import contained
from evenhand.monitoring.daemon.label_join import LabelJoiner
from evenhand.monitoring.daemon.repeats import mark_repeats, mark_retries
from evenhand.monitoring.daemon.version_state import VersionState
from evenhand.monitoring.daemon.versions import Versions
from evenhand.monitoring.ledger import frames
from evenhand.monitoring.ledger.announcement import Announcement
from evenhand.monitoring.ledger.frames import Frame
from evenhand.monitoring.ledger.ids import event_keys, input_keys, within
from evenhand.monitoring.ledger.labels import Label
from evenhand.monitoring.ledger.rows import EVENT_ID, INPUT_ID, LedgerRows, unpack_events
from evenhand.monitoring.ledger.store import RETRY_SECONDS, Store
from evenhand.monitoring.ledger.tail import Excerpt

logger = logging.getLogger("evenhand")

Run = list[Frame]
"""Frames of one journal, kind and model, whose addresses follow one another."""


class Intake:
    def __init__(self, store: Store, versions: Versions, joiner: LabelJoiner) -> None:
        self._store = store
        self._versions = versions
        self._joiner = joiner
        self._strangers: set[int] = set()

    def take(self, excerpts: Sequence[Excerpt], now: float) -> bool:
        """Versions first, then predictions, then labels. False if there were only heartbeats."""
        runs: defaultdict[int, list[Run]] = defaultdict(list)
        others: list[Frame] = []
        for run in _runs(excerpts):
            if run[0].kind in (frames.PREDICTIONS, frames.EVENTS):
                runs[run[0].model].append(run)
            else:
                others += run
        others.sort(key=attrgetter("time"))
        sent: list[Label] = []
        for frame in sorted(others, key=lambda frame: frame.kind != frames.MODEL):
            with contained("reading a frame"):
                sent += self._note(frame, min(frame.time, now))
        labels: list[Label] = []
        for key, own in runs.items():
            if watch := self._versions.get(key):
                with contained("storing predictions", watch.count_failure):
                    labels += self._store_rows(watch, own, now)
            elif key not in self._strangers:
                self._strangers.add(key)
                logger.warning("Skipping a version's predictions until it is announced again")
        with contained("joining labels"):
            self._joiner.join(labels + sent)
        return bool(runs) or any(frame.kind != frames.HEARTBEAT for frame in others)

    def _note(self, frame: Frame, time: float) -> list[Label]:
        if frame.kind == frames.MODEL:
            self._versions.announce(Announcement.unpack(frame.binary, frame.text), time)
            return []
        said, watch = orjson.loads(frame.text), self._versions.get(frame.model)
        if frame.kind == frames.HEARTBEAT:
            if watch:
                watch.life.hear(*said, time=time)
            return []
        if watch := watch or next(iter(self._versions.ordered()), None):
            watch.count_outcomes(said["outcomes"])
        return [Label(t, label, kind, groups, time) for t, label, kind, groups in said["labels"]]

    def _store_rows(self, watch: VersionState, runs: list[Run], now: float) -> list[Label]:
        """Returns the labels that came with these rows, or were waiting for them."""
        model, store = watch.model, self._store
        unpacked = [_unpack(run, model.classes, now) for run in runs]
        written = LedgerRows.joined([rows for rows, _ in unpacked])
        order = np.argsort(written.table["time"], kind="stable")
        rows, arrived = written[order], min(now, max(run[-1].time for run in runs))

        named, keys = _keyed(rows, EVENT_ID)
        wanted = keys.tolist() if store.labels.waiting else []
        watch.life.foreign_ids |= bool(len(keys))
        keys = within(model.key, keys)
        fresh = mark_repeats(rows, named, keys, store)
        store.keys.add(keys[fresh], rows.table["address"][named[fresh]], now=arrived)

        named, keys = _keyed(rows, INPUT_ID)
        wanted += keys.tolist() if store.labels.waiting else []
        watch.life.input_ids |= bool(len(keys))
        keys, since = within(model.key, keys), min(run[0].time for run in runs) - RETRY_SECONDS
        fresh = mark_retries(rows, named, keys, store, model=model.key, since=since)
        store.keys.add(keys[fresh], rows.table["address"][named[fresh]], now=arrived)

        written.table["original"][order] = rows.table["original"]
        labels, start = store.labels.claim(range(0), wanted), 0
        for run, (part, given) in zip(runs, unpacked, strict=True):
            store.chunks.add(model.key, written[start : start + len(part)], arrived=arrived)
            labels += store.labels.claim(range(run[0].address, run[0].address + len(part)), ())
            labels += given
            start += len(part)
        watch.observe(rows, arrived=arrived)
        return labels


def _runs(excerpts: Sequence[Excerpt]) -> Iterator[Run]:
    latest: dict[str, Run] = {}
    for excerpt in excerpts:
        for (kind, model), group in groupby(excerpt.frames, attrgetter("kind", "model")):
            run = latest.setdefault(excerpt.writer, [])
            following = list(group)
            if run and (kind, model, following[0].address) != (
                run[-1].kind,
                run[-1].model,
                run[-1].address + run[-1].rows,
            ):
                yield run
                run = latest[excerpt.writer] = []
            run += following
    yield from latest.values()


def _unpack(run: Run, classes: tuple[str, ...], now: float) -> tuple[LedgerRows, list[Label]]:
    labels: list[Label] = []
    if run[0].kind == frames.PREDICTIONS:
        rows = LedgerRows.of_predictions(run, classes=len(classes))
    else:
        parts = [unpack_events(frame, classes=len(classes)) for frame in run]
        rows = LedgerRows.joined([rows for rows, _ in parts])
        labels = [
            Label(address, classes[code], "sample", "", min(frame.time, now))
            for frame, (_, codes) in zip(run, parts, strict=True)
            for address, code in enumerate(codes.tolist(), frame.address)
            if code != MISSING
        ]
    rows.table["address"] = run[0].address + np.arange(len(rows))
    return rows, labels


def _keyed(rows: LedgerRows, column: int) -> tuple[NDArray[np.intp], NDArray[np.int64]]:
    """The rows that count so far and have a name in this column, and the names' keys."""
    named = np.flatnonzero(rows.texts[:, column].astype(bool) & (rows.table["original"] == 0))
    names = rows.texts[named, column].tolist()
    return named, event_keys(names) if column == EVENT_ID else input_keys(names)
