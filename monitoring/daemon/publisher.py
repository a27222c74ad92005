"""Writes the snapshot from which any worker answers `/status` and `/metrics`."""

import dataclasses
import logging
import time
from collections.abc import Sequence
from typing import NamedTuple

import orjson

from evenhand.core.schemas.status import ModelStatus
from evenhand.core.settings import Settings
from evenhand.monitoring.daemon import series
from evenhand.monitoring.daemon.lifecycle import SERVER_SECONDS
from evenhand.monitoring.daemon.series import Detail
from evenhand.monitoring.daemon.verdict import as_replaced, summarise
from evenhand.monitoring.daemon.version_state import VersionState
from evenhand.monitoring.daemon.versions import Versions
from evenhand.monitoring.ledger.announcement import describe
from evenhand.monitoring.ledger.folder import StateFolder, replace
from evenhand.monitoring.ledger.snapshot import Series, Snapshot, SnapshotFile
from evenhand.monitoring.ledger.store import Store
from evenhand.monitoring.ledger.tail import Excerpt
from evenhand.monitoring.ledger.transport import Source
from evenhand.monitoring.prometheus.exposition import Samples

logger = logging.getLogger("evenhand")

SOONEST_SECONDS, LATEST_SECONDS = 0.45, 1.95
CPU_SHARE = 0.02
"""Between those two, snapshots come as often as this share of a core can make them."""
REPLAY_SECONDS = 30.0
MAX_REPLACED = 8
"""Replaced versions that are shown; older ones still take labels."""


class _Rendered(NamedTuple):
    status: ModelStatus
    detail: Detail
    overall: dict[str, str]
    groups: dict[str, str]


class Publisher:
    def __init__(
        self,
        folder: StateFolder,
        settings: Settings,
        store: Store,
        versions: Versions,
        source: Source,
        *,
        server: str,
    ) -> None:
        self._file = folder.snapshot
        self._settings = settings
        self._store = store
        self._versions = versions
        self._source = source
        self._server = server
        self._rendered: dict[int, _Rendered] = {}
        self._published = self._pause = self._lag = 0.0
        self._failing = False
        self._shown = SnapshotFile(folder.snapshot).read().unsaved
        self._replay_ends = time.monotonic() + REPLAY_SECONDS
        for draft in folder.path.glob(f"{folder.snapshot.name}.*.draft"):
            draft.unlink()

    def note(self, excerpts: Sequence[Excerpt]) -> None:
        """These have just been taken in."""
        if times := [excerpt.frames[0].time for excerpt in excerpts if excerpt.frames]:
            self._lag = max(self._lag, time.time() - min(times))

    def publish_if_due(self) -> None:
        changed = any(watch.changed for watch in self._versions)
        if time.monotonic() >= self._published + (self._pause if changed else LATEST_SECONDS):
            self.publish()

    def publish(self, *, last: bool = False) -> None:
        # After a crash the counters are behind those last shown, until the same frames have been
        # read again. Prometheus would take the dip for a reset, and count everything twice.
        behind = any(self._store.cursors.get(w, 0) < at for w, at in self._shown.items())
        if behind and (last or time.monotonic() < self._replay_ends):
            return
        self._published, started = time.monotonic(), time.process_time()
        if self._source.on_duty:
            snapshot = self._snapshot(time.time())
            self._source.publish(lambda: orjson.dumps(dataclasses.replace(snapshot, series=[])))
        else:
            snapshot = Snapshot(updated=time.time(), standby=True)
        try:
            replace(self._file, orjson.dumps(snapshot))
            self._failing = False
        except OSError as error:
            if not self._failing:
                logger.error("The monitor cannot publish: %s", error.strerror)
            self._failing = True
        cost = time.process_time() - started
        self._pause = min(max(cost / CPU_SHARE, SOONEST_SECONDS), LATEST_SECONDS)
        self._shown, self._lag = {}, 0.0

    def _snapshot(self, now: float) -> Snapshot:
        ordered = self._versions.ordered()
        # Two versions with one tag and different classes would have the same series.
        by_tag = {(watch.model.name, watch.model.version): watch for watch in reversed(ordered)}
        watches = [watch for watch in ordered if watch in by_tag.values()]
        active = sum(map(self._versions.is_active, watches))
        watches = watches[: active + MAX_REPLACED]
        statuses = [watch.status(now) for watch in watches]
        for watch in set(ordered) - set(watches):
            watch.changed = False
        sizes = list(map(series.sizes, watches, statuses, strict=False))
        details = series.share_out(self._settings.series_budget, sizes, active=active)
        self._rendered = {
            watch.model.key: self._render(watch, status, detail)
            for watch, status, detail in zip(watches, statuses, details, strict=True)
            if detail
        }
        statuses[active:] = map(as_replaced, statuses[active:])
        lag = max(self._lag, now - (self._source.cut_off_since or now))
        horizon = self._store.horizon(now)
        status = summarise(statuses, updated=now, lag_seconds=lag, horizon_seconds=horizon)
        gauges = {
            "monitor_lag_seconds": lag,
            "label_horizon_seconds": horizon,
            "pending_labels": self._store.labels.waiting,
            "ledger_bytes": self._store.size,
            "ledger_limit_bytes": int(self._settings.ledger_bytes),
        }
        return Snapshot(
            updated=now,
            expired_until=self._store.expired_until,
            foreign_ids=any(watch.life.foreign_ids for watch in ordered),
            unsaved=self._store.unsaved,
            versions=[describe(watch.model) for watch in ordered],
            status=status.model_dump_json(by_alias=True),
            series=[
                self._series(watch, statuses[place], gauges | {"model_active": int(place < active)})
                for place, watch in enumerate(watches)
                if details[place]
            ],
        )

    def _render(self, watch: VersionState, status: ModelStatus, detail: Detail) -> _Rendered:
        held = self._rendered.get(watch.model.key)
        if held and held.status is status and held.detail == detail:
            return held
        overall, groups = series.overall(watch, status), series.by_group(watch, status, detail)
        return _Rendered(status, detail, overall.families(), groups.families())

    def _series(self, watch: VersionState, status: ModelStatus, gauges: dict[str, float]) -> Series:
        _, detail, overall, groups = self._rendered[watch.model.key]
        samples = Samples(watch.model)
        for family, value in gauges.items():
            samples.add(family, value)
        samples.add("series_detail", int(detail))
        states = [
            (one.alert, one.attribute, one.group, one.state)
            for one in status.states
            if detail >= Detail.GROUPS or not one.attribute or one.state == "firing"
        ]
        owner = self._owner(watch)
        return Series(watch.model.key, owner, overall | samples.families(), groups, [*states])

    def _owner(self, watch: VersionState) -> str:
        """Several servers may share a folder. A replica exports none of the monitor's series."""
        own = max((other.life.servers.get(self._server, 0) for other in self._versions), default=0)
        live = sorted(n for n, at in watch.life.servers.items() if at > own - SERVER_SECONDS)
        if self._settings.redis_url or self._server in live or not live:
            return self._server
        return live[0]
