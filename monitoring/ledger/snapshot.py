"""The snapshot that the monitor publishes, from which workers answer `/status` and `/metrics`."""

import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self, get_args

import orjson

from evenhand.core.model_version import ModelVersion
from evenhand.core.schemas.alerts import SEVERITIES, State
from evenhand.monitoring.ledger.announcement import decode_version
from evenhand.monitoring.ledger.clock import STEP_SECONDS
from evenhand.monitoring.prometheus.exposition import MetricSamples, label

STALE_SECONDS = 10.0

_STORED_NAMES = {"has_event_ids": "foreign_ids", "uncommitted_cursors": "unsaved"}
"""The JSON keys of ledger format 1, where they differ from the names of `Snapshot`'s fields."""


@dataclass(frozen=True, slots=True)
class VersionSeries:
    """One version's metrics as Prometheus text, by family, and its alert states."""

    model: int
    owner: str
    """The one server that exports them, so that a sum over servers counts nothing twice."""
    overall: dict[str, str]
    groups: dict[str, str]
    states: list[tuple[str, str | None, str | None, State]]
    """Alert, attribute, group and state."""


@dataclass(frozen=True, slots=True)
class Snapshot:
    """The status and metrics of every model version at one moment."""

    updated: float = 0.0
    expired_until: float = 0.0
    has_event_ids: bool = False
    """Whether events have brought ids of their own."""
    uncommitted_cursors: dict[str, int] = field(default_factory=dict)
    """The cursors that these figures reach, where they are ahead of the ledger's."""
    versions: list[list[Any]] = field(default_factory=list)
    """Every version that the ledger knows, by `encode_version`. The one in use comes first."""
    status: str = '{"alerts": [], "models": [], "updated": null}'
    series: list[VersionSeries] = field(default_factory=list)

    @classmethod
    def from_json(cls, text: bytes) -> Self:
        names = {stored: name for name, stored in _STORED_NAMES.items()}
        values = {names.get(key, key): value for key, value in orjson.loads(text).items()}
        values.pop("standby", None)  # the first release wrote it
        values["series"] = [VersionSeries(**series) for series in values["series"]]
        return cls(**values)

    def to_json(self) -> bytes:
        names = [one.name for one in fields(self)]
        return orjson.dumps({_STORED_NAMES.get(name, name): getattr(self, name) for name in names})

    @property
    def stale(self) -> bool:
        return not -STEP_SECONDS < time.time() - self.updated <= STALE_SECONDS

    def models(self) -> dict[int, ModelVersion]:
        return {model.key: model for model in map(decode_version, self.versions)}

    def status_json(self) -> bytes:
        """The body of `/status`. If stale, it keeps its figures but its verdict says so."""
        if not self.stale:
            return self.status.encode()
        status, silence = orjson.loads(self.status), time.time() - self.updated
        verdict = f"The monitor has been silent for {silence:,.0f} s, so these figures are old."
        for part in (status, *status["models"]):
            part["state"] = "stale"
            part["verdict"] = verdict if self.updated else "The monitor has not reported yet."
            for state in part.get("states", ()):
                state["state"] = "stale"
        status["lag_seconds"] = silence if self.updated else None
        return orjson.dumps(status)

    def families(
        self, server: str, own: Collection[ModelVersion], *, groups: bool
    ) -> Iterator[dict[str, str]]:
        """The metrics that this server exports. If stale, they cover all its `own` versions."""
        stale, models = self.stale, self.models()
        unreported = {model.key: model for model in own} if stale else {}
        for series in self.series:
            if unreported.pop(series.model, None) or series.owner == server:
                samples = MetricSamples(models[series.model])
                samples.add("monitor_updated_timestamp_seconds", self.updated)
                samples.add("group_series_hidden", int(bool(series.groups) and not groups))
                for alert, attribute, group, state in series.states:
                    if groups or attribute is None:
                        _add_state(samples, alert, attribute, group, "stale" if stale else state)
                yield from (series.overall, series.groups if groups else {}, samples.families())
        for model in unreported.values():
            samples = MetricSamples(model)
            samples.add("monitor_updated_timestamp_seconds", self.updated)
            for alert in SEVERITIES:
                _add_state(samples, alert, None, None, "stale")
            yield samples.families()


def _add_state(
    samples: MetricSamples, alert: str, attribute: str | None, group: str | None, state: State
) -> None:
    """Add an alert's state. Groups are many, so each has a series for its current state alone."""
    scope = (
        label("alert", alert) + label("attribute", attribute or "") + label("group", group or "")
    )
    for possible in (state,) if attribute else get_args(State):
        samples.add("alert_state", int(possible == state), scope + label("state", possible))


class SnapshotFile:
    """A cached reader of a snapshot's file.

    It parses the file again only when that has changed. A missing or damaged file changes nothing.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._latest: tuple[object, Snapshot] = None, Snapshot()

    def read(self) -> Snapshot:
        try:
            found = self._path.stat()
            if (stamp := (found.st_ino, found.st_mtime_ns)) != self._latest[0]:
                (snapshot := Snapshot.from_json(self._path.read_bytes())).models()
                self._latest = stamp, snapshot
        except OSError, ValueError, LookupError, TypeError:
            pass
        return self._latest[1]
