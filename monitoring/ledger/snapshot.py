"""What the monitor last published, and how a worker turns it into `/status` and `/metrics`."""

import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

import orjson

from evenhand.core.model_version import ModelVersion
from evenhand.core.schemas.alerts import SEVERITIES, State
from evenhand.monitoring.ledger.announcement import described
from evenhand.monitoring.prometheus.exposition import Samples, label

STALE_SECONDS = 10.0


@dataclass(frozen=True, slots=True)
class Series:
    """One version's metrics."""

    model: int
    owner: str
    """The one server that exports them, so that a sum over servers counts nothing twice."""
    overall: dict[str, str]
    groups: dict[str, str]
    states: list[tuple[str, str | None, str | None, State]]
    """Alert, attribute, group and state."""


@dataclass(frozen=True, slots=True)
class Snapshot:
    updated: float = 0.0
    expired_until: float = 0.0
    foreign_ids: bool = False
    """Events have brought ids of their own."""
    standby: bool = False
    """Another monitor is on duty."""
    unsaved: dict[str, int] = field(default_factory=dict)
    """The cursors that these figures reach, where they are ahead of the ledger's."""
    versions: list[list[Any]] = field(default_factory=list)
    """Every version that the ledger knows, described; the one in use comes first."""
    status: str = '{"alerts": [], "models": [], "updated": null}'
    series: list[Series] = field(default_factory=list)

    @property
    def stale(self) -> bool:
        return time.time() - self.updated > STALE_SECONDS

    def models(self) -> dict[int, ModelVersion]:
        return {model.key: model for model in map(described, self.versions)}

    def status_json(self) -> bytes:
        """Old figures are still shown, but an old verdict is never passed off as current."""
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
        """This server's share. With the monitor gone, that includes all its `own` versions."""
        stale, models = self.stale, self.models()
        unreported = {model.key: model for model in own} if stale else {}
        for series in self.series:
            if unreported.pop(series.model, None) or series.owner == server:
                samples = Samples(models[series.model])
                samples.add("monitor_updated_timestamp_seconds", self.updated)
                samples.add("group_series_hidden", int(bool(series.groups) and not groups))
                for alert, attribute, group, state in series.states:
                    if groups or attribute is None:
                        _add_state(samples, alert, attribute, group, "stale" if stale else state)
                yield from (series.overall, series.groups if groups else {}, samples.families())
        for model in unreported.values():
            samples = Samples(model)
            samples.add("monitor_updated_timestamp_seconds", self.updated)
            for alert in SEVERITIES:
                _add_state(samples, alert, None, None, "stale")
            yield samples.families()


def _add_state(
    samples: Samples, alert: str, attribute: str | None, group: str | None, state: State
) -> None:
    """Groups are many, so a group has a series for its current state alone."""
    scope = (
        label("alert", alert) + label("attribute", attribute or "") + label("group", group or "")
    )
    for possible in (state,) if attribute else get_args(State):
        samples.add("alert_state", int(possible == state), scope + label("state", possible))


class SnapshotFile:
    """Parses the file again only when it has changed. A missing or torn one changes nothing."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._latest: tuple[object, Snapshot] = None, Snapshot()

    def read(self) -> Snapshot:
        try:
            found = self._path.stat()
            if (mark := (found.st_ino, found.st_mtime_ns)) != self._latest[0]:
                fields = orjson.loads(self._path.read_bytes())
                fields["series"] = [Series(**series) for series in fields["series"]]
                self._latest = mark, Snapshot(**fields)
        except OSError, ValueError:
            pass
        return self._latest[1]
