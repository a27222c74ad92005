"""Publication of the snapshot from which any worker answers `/status` and `/metrics`."""

import copy
import logging
import time
from collections.abc import Sequence
from typing import NamedTuple

from evenhand.core.schemas.status import ModelStatus
from evenhand.core.settings import Settings
from evenhand.monitoring.daemon import series
from evenhand.monitoring.daemon.alert_log import AlertLog
from evenhand.monitoring.daemon.exported_groups import ExportedGroups, exported_groups
from evenhand.monitoring.daemon.lifecycle import SERVER_SECONDS
from evenhand.monitoring.daemon.overall_status import as_replaced, overall_status
from evenhand.monitoring.daemon.series import SeriesDetail
from evenhand.monitoring.daemon.version_registry import VersionRegistry
from evenhand.monitoring.daemon.version_state import VersionState
from evenhand.monitoring.ledger.announcement import encode_version
from evenhand.monitoring.ledger.folder import StateFolder, write_atomically
from evenhand.monitoring.ledger.journal_reader import JournalSlice
from evenhand.monitoring.ledger.snapshot import STALE_SECONDS, Snapshot, SnapshotFile, VersionSeries
from evenhand.monitoring.ledger.store import LedgerStore
from evenhand.monitoring.ledger.transport import Consumer
from evenhand.monitoring.prometheus.exposition import MetricSamples, label

logger = logging.getLogger("evenhand")

MIN_INTERVAL_SECONDS, MAX_INTERVAL_SECONDS = 0.45, 1.95
CPU_SHARE = 0.02
"""Within those bounds, snapshots are made as often as this share of a core allows."""
RECOVERY_SECONDS = 30.0
"""After a crash, publishing waits at most this long for the counters to catch up."""
OUTAGE_SECONDS, MAX_LAG_SECONDS = 5.0, 60.0
MAX_REPLACED = 8
"""How many replaced versions are shown. Older ones still take labels."""


class _RenderedSeries(NamedTuple):
    """One version's metrics as text, cached for as long as its status and detail stay the same."""

    status: ModelStatus
    detail: SeriesDetail
    overall: dict[str, str]
    groups: dict[str, str]


class SnapshotPublisher:
    """Builds a snapshot of every version's status and metrics, and writes it for the workers."""

    def __init__(
        self,
        folder: StateFolder,
        settings: Settings,
        store: LedgerStore,
        versions: VersionRegistry,
        consumer: Consumer,
        *,
        server: str,
    ) -> None:
        self._file = folder.snapshot
        self._settings = settings
        self._store = store
        self._versions = versions
        self._consumer = consumer
        self._server = server
        self._rendered: dict[int, _RenderedSeries] = {}
        self._published = self._interval = self._lag = 0.0
        self._failing = False
        self._alert_log = AlertLog()
        self._published_cursors = SnapshotFile(folder.snapshot).read().uncommitted_cursors
        self._recovery_ends = time.monotonic() + RECOVERY_SECONDS
        for draft in folder.path.glob(f"{folder.snapshot.name}.*.draft"):
            draft.unlink()

    def record_lag(self, slices: Sequence[JournalSlice]) -> None:
        """Record how long the frames that were just ingested had been waiting."""
        if times := [piece.frames[0].time for piece in slices if piece.frames]:
            self._lag = max(self._lag, time.time() - min(times))

    def publish_if_due(self) -> None:
        changed = any(version.changed for version in self._versions)
        interval = self._interval if changed else MAX_INTERVAL_SECONDS
        if time.monotonic() >= self._published + interval:
            self.publish()

    def publish(self, *, last: bool = False) -> None:
        # After a crash the counters are behind those last shown, until the same frames have been
        # read again. Prometheus would take the dip for a reset, and count everything twice.
        cursors = self._store.cursors
        behind = any(cursors.get(writer, 0) < at for writer, at in self._published_cursors.items())
        if behind and (last or time.monotonic() < self._recovery_ends):
            return
        self._published, started = time.monotonic(), time.process_time()
        snapshot = self._build_snapshot(time.time())
        self._consumer.publish(lambda: copy.replace(snapshot, series=[]).to_json())
        try:
            write_atomically(self._file, snapshot.to_json())
            self._failing = False
        except OSError as error:
            if not self._failing:
                logger.error("The monitor cannot publish: %s", error.strerror)
            self._failing = True
        cost = time.process_time() - started
        interval = min(max(cost / CPU_SHARE, MIN_INTERVAL_SECONDS), MAX_INTERVAL_SECONDS)
        # With thousands of groups, publishing must still leave time to read.
        self._interval = max(interval, min(2 * cost, STALE_SECONDS / 2))
        self._published_cursors, self._lag = {}, 0.0

    def _build_snapshot(self, now: float) -> Snapshot:
        ordered = self._versions.ordered()
        # Two versions with one tag and different classes would have the same series.
        by_tag = {
            (version.model.name, version.model.version): version for version in reversed(ordered)
        }
        versions = [version for version in ordered if version in by_tag.values()]
        active = sum(map(self._versions.is_active, versions))
        versions = versions[: active + MAX_REPLACED]
        lag = max(self._lag, now - (self._consumer.disconnected_since or now))
        outage = self._outage(now, lag)
        statuses = [version.update_status(now, outage=outage) for version in versions]
        for version in set(ordered) - set(versions):
            version.skip_status_update()
        groups = [
            exported_groups(version.counters, status, self._settings.exported_groups)
            for version, status in zip(versions, statuses, strict=True)
        ]
        sizes = list(map(series.series_counts, versions, statuses, groups, strict=True))
        details = series.allocate_budget(self._settings.series_budget, sizes, active=active)
        self._rendered = {
            version.model.key: self._render(version, status, own, detail)
            for version, status, own, detail in zip(
                versions, statuses, groups, details, strict=True
            )
            if detail
        }
        statuses[active:] = map(as_replaced, statuses[active:])
        self._alert_log.update(statuses)
        horizon = self._store.horizon(now)
        status = overall_status(statuses, updated=now, lag_seconds=lag, horizon_seconds=horizon)
        gauges = {
            "monitor_lag_seconds": lag,
            "label_horizon_seconds": horizon,
            "pending_labels": self._store.labels.pending,
            "ledger_bytes": self._store.size,
            "ledger_limit_bytes": int(self._settings.ledger_bytes),
        }
        return Snapshot(
            updated=now,
            expired_until=self._store.expired_until,
            has_event_ids=any(version.lifecycle.has_event_ids for version in ordered),
            uncommitted_cursors=self._store.uncommitted_cursors,
            versions=[encode_version(version.model) for version in ordered],
            status=status.model_dump_json(by_alias=True),
            series=[
                self._series(
                    version,
                    statuses[place],
                    groups[place],
                    gauges | {"model_active": int(place < active)},
                )
                for place, version in enumerate(versions)
                if details[place]
            ],
        )

    def _outage(self, now: float, lag: float) -> str:
        """Why the monitor cannot speak for the present; empty if it can."""
        for since, problem in (
            (self._consumer.disconnected_since, "cannot be reached"),
            (self._consumer.full_since, "is full"),
        ):
            if since and now - since > OUTAGE_SECONDS:
                return f"Redis {problem}, so the replicas' latest predictions are not watched."
        if lag > MAX_LAG_SECONDS and self._consumer.has_backlog:
            return "The monitor is over a minute behind, so the latest predictions are not watched."
        return ""

    def _render(
        self,
        version: VersionState,
        status: ModelStatus,
        exported: ExportedGroups,
        detail: SeriesDetail,
    ) -> _RenderedSeries:
        cached = self._rendered.get(version.model.key)
        if cached and cached.status is status and cached.detail == detail:
            return cached
        overall, groups = (
            series.overall(version, status),
            series.by_group(version, status, exported, detail),
        )
        return _RenderedSeries(status, detail, overall.families(), groups.families())

    def _series(
        self,
        version: VersionState,
        status: ModelStatus,
        exported: ExportedGroups,
        gauges: dict[str, float],
    ) -> VersionSeries:
        _, detail, overall, groups = self._rendered[version.model.key]
        samples = MetricSamples(version.model)
        for family, value in gauges.items():
            samples.add(family, value)
        for reason, records in self._store.losses.counts.items():
            samples.add("ledger_losses_total", records, label("reason", reason))
        samples.add("series_detail", int(detail))
        states = [
            (one.alert, one.attribute, one.group, one.state)
            for one in series.exported_states(status, exported)
            if detail >= SeriesDetail.GROUPS or not one.attribute or one.state == "firing"
        ]
        owner = self._owner(version)
        return VersionSeries(
            version.model.key, owner, overall | samples.families(), groups, [*states]
        )

    def _owner(self, version: VersionState) -> str:
        """The one server, of those that share the folder, that exports this version's series.

        A replica exports none of the monitor's series.
        """
        own = max((v.lifecycle.heartbeats.get(self._server, 0) for v in self._versions), default=0)
        heartbeats = version.lifecycle.heartbeats
        live = sorted(server for server, at in heartbeats.items() if at > own - SERVER_SECONDS)
        if self._settings.redis_url or self._server in live or not live:
            return self._server
        return live[0]
