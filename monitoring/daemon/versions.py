"""Every model version that the ledger knows, with its references, and which ones are in use."""

import sqlite3
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import orjson

from evenhand.core.errors import BadInput
from evenhand.core.settings import Settings
from evenhand.monitoring.daemon.faults import contained
from evenhand.monitoring.daemon.lifecycle import TRAFFIC_SECONDS, Lifecycle
from evenhand.monitoring.daemon.version_state import Basis, VersionState
from evenhand.monitoring.ledger.announcement import Announcement, describe, described
from evenhand.monitoring.ledger.arrays import pack_log, unpack_arrays, unpack_log
from evenhand.monitoring.ledger.store import DAY, GRACE_SECONDS

MAX_ADOPTIONS = 8
"""As many can be undone one by one; one more `revert` goes back to the model's own reference."""


class Versions:
    def __init__(self, database: sqlite3.Connection, settings: Settings) -> None:
        self._database = database
        self._settings = settings
        self._watches: dict[int, VersionState] = {}
        for key, description, life, *saved in database.execute(
            "SELECT key, description, life, tallies, statistics FROM models"
            " JOIN lives ON lives.model = key JOIN watches ON watches.model = key"
        ).fetchall():
            with contained("loading a version"):
                self._watches[key] = VersionState(
                    described(orjson.loads(description)),
                    self._basis(key),
                    Lifecycle(**orjson.loads(life)),
                    settings.alerts,
                    (saved[0], saved[1]),
                )

    def __iter__(self) -> Iterator[VersionState]:
        return iter(self._watches.values())

    def __getitem__(self, key: int) -> VersionState:
        return self._watches[key]

    def get(self, key: int) -> VersionState | None:
        return self._watches.get(key)

    def is_active(self, watch: VersionState) -> bool:
        rivals = [
            other
            for other in self
            if watch.life.gave_way_to(other.life, same_name=other.model.name == watch.model.name)
        ]
        # Of two that each gave way to the other, one has the traffic and the other the servers.
        return all(
            other.life.last_heard < watch.life.last_heard
            and other.life.gave_way_to(watch.life, same_name=False)
            for other in rivals
        )

    def ordered(self) -> list[VersionState]:
        """Active ones first. Of those that share the traffic, the one started last leads."""
        latest = max((watch.life.last_prediction for watch in self), default=0)

        def rank(watch: VersionState) -> tuple[bool, bool, float]:
            busy = watch.life.last_used >= latest - TRAFFIC_SECONDS
            return self.is_active(watch), busy, watch.life.announced

        return sorted(self, key=rank, reverse=True)

    def named(self, tag: str | None) -> VersionState:
        """By `NAME:VERSION`, or the foremost with that name, or the foremost of all."""
        ordered = self.ordered()
        for watch in ordered:
            if tag in (None, watch.model.tag, watch.model.name):
                return watch
        known = ", ".join(watch.model.tag for watch in ordered) or "none yet"
        raise BadInput(f"the monitor knows no version {tag or 'at all'}; it knows {known}")

    def announce(self, announcement: Announcement, time: float) -> None:
        """A new reference of the version's own takes the place of any that was adopted."""
        model, reference, borrowed = (
            announcement.model,
            announcement.reference,
            announcement.borrowed,
        )
        watch = self.get(model.key)
        if watch and borrowed and not watch.life.borrowed:
            return
        if watch and _same_arrays(reference, self._own_reference(model.key)):
            watch.model = model
        else:
            basis = Basis(unpack_log(reference))
            if basis.log.classes != model.classes:
                return
            if watch:
                watch.rebase(basis)
            else:
                watch = VersionState(
                    model, basis, Lifecycle(time, borrowed, time), self._settings.alerts
                )
            self._database.execute("DELETE FROM adoptions WHERE model = ?", (model.key,))
        watch.life = replace(
            watch.life, announced=max(time, watch.life.announced), borrowed=borrowed
        )
        watch.changed, self._watches[model.key] = True, watch
        self._database.execute(
            "REPLACE INTO models VALUES (?, ?, ?)",
            (model.key, orjson.dumps(describe(model)), reference),
        )

    def adopt(self, watch: VersionState, basis: Basis) -> None:
        watch.rebase(basis)
        self._database.execute(
            "INSERT INTO adoptions (model, since, until, reference) VALUES (?, ?, ?, ?)",
            (watch.model.key, basis.since, basis.until, pack_log(basis.log)),
        )
        self._drop_adoptions(watch, f"LIMIT -1 OFFSET {MAX_ADOPTIONS}")

    def revert(self, watch: VersionState) -> None:
        self._drop_adoptions(watch, "LIMIT 1")
        watch.rebase(self._basis(watch.model.key))

    def save(self, now: float) -> None:
        """All but the latest version are forgotten once their predictions have expired."""
        latest = max((watch.life.last_heard for watch in self), default=0)
        forgotten = min(latest, now - self._settings.ledger_days * DAY - GRACE_SECONDS)
        for key, watch in list(self._watches.items()):
            if watch.life.last_heard < forgotten:
                del self._watches[key]
                self._database.execute("DELETE FROM models WHERE key = ?", (key,))
                for table in ("lives", "watches", "adoptions"):
                    self._database.execute(f"DELETE FROM {table} WHERE model = ?", (key,))
                continue
            self._database.execute(
                "REPLACE INTO lives VALUES (?, ?)", (key, orjson.dumps(watch.life))
            )
            if watch.unsaved:
                self._database.execute(
                    "REPLACE INTO watches VALUES (?, ?, ?)", (key, *watch.state())
                )

    def _basis(self, key: int) -> Basis:
        packed, *span = self._database.execute(
            "SELECT reference, since, until FROM adoptions WHERE model = ? ORDER BY id DESC", (key,)
        ).fetchone() or (self._own_reference(key),)
        return Basis(unpack_log(packed), *span)

    def _own_reference(self, key: int) -> bytes:
        record = self._database.execute("SELECT reference FROM models WHERE key = ?", (key,))
        return bytes(record.fetchone()[0])

    def _drop_adoptions(self, watch: VersionState, which: str) -> None:
        latest = f"SELECT id FROM adoptions WHERE model = ? ORDER BY id DESC {which}"
        self._database.execute(f"DELETE FROM adoptions WHERE id IN ({latest})", (watch.model.key,))


def _same_arrays(one: bytes, other: bytes) -> bool:
    """Another release of NumPy or Python may pack the same arrays into other bytes."""
    if one == other:
        return True
    ours, theirs = unpack_arrays(one), unpack_arrays(other)
    return ours.keys() == theirs.keys() and all(
        np.array_equal(array, theirs[name], equal_nan=array.dtype.kind == "f")
        for name, array in ours.items()
    )
