"""The registry of the model versions that the monitor knows."""

import sqlite3
from collections.abc import Collection, Iterator
from functools import partial

import numpy as np
import orjson

from evenhand.core.errors import BadInput
from evenhand.core.settings import Settings
from evenhand.monitoring.daemon.faults import isolate_faults
from evenhand.monitoring.daemon.lifecycle import TRAFFIC_SECONDS, Lifecycle
from evenhand.monitoring.daemon.version_state import ReferenceData, VersionState
from evenhand.monitoring.ledger.announcement import (
    Announcement,
    anonymised,
    decode_version,
    encode_version,
)
from evenhand.monitoring.ledger.arrays import pack_log, unpack_arrays, unpack_log
from evenhand.monitoring.ledger.losses import Losses
from evenhand.monitoring.ledger.store import DAY, GRACE_SECONDS

MAX_ADOPTIONS = 8
"""How many adoptions can be undone one by one. One more `revert` restores the model's own."""


class VersionRegistry:
    """Loads, ranks and saves every version's state, and stores its references."""

    def __init__(self, database: sqlite3.Connection, settings: Settings, losses: Losses) -> None:
        self._database = database
        self._settings = settings
        self._states: dict[int, VersionState] = {}
        for key, description, lifecycle, *saved in database.execute(
            "SELECT key, description, life, tallies, statistics FROM models"
            " JOIN lives ON lives.model = key JOIN watches ON watches.model = key"
        ).fetchall():
            lost = partial(losses.count, "damaged_ledger", 1, "a version's saved state is damaged")
            with isolate_faults("loading a version", lost):
                self._states[key] = VersionState(
                    decode_version(orjson.loads(description)),
                    self._load_reference(key),
                    Lifecycle.from_json(lifecycle),
                    settings,
                    (saved[0], saved[1]),
                )

    def __iter__(self) -> Iterator[VersionState]:
        return iter(self._states.values())

    def __getitem__(self, key: int) -> VersionState:
        return self._states[key]

    def get(self, key: int) -> VersionState | None:
        return self._states.get(key)

    def is_active(self, version: VersionState) -> bool:
        """Whether a version is in use, which it is until another supersedes it."""
        successors = [
            other
            for other in self
            if version.lifecycle.is_superseded_by(
                other.lifecycle, same_name=other.model.name == version.model.name
            )
        ]
        # Two versions can supersede each other, if one has the traffic and the other the servers.
        return all(
            other.lifecycle.last_seen < version.lifecycle.last_seen
            and other.lifecycle.is_superseded_by(version.lifecycle, same_name=False)
            for other in successors
        )

    def ordered(self) -> list[VersionState]:
        """The versions by rank: active ones first, then those with traffic, then the newest."""
        latest = max((version.lifecycle.last_prediction for version in self), default=0)

        def rank(version: VersionState) -> tuple[bool, bool, float]:
            busy = version.lifecycle.last_used >= latest - TRAFFIC_SECONDS
            return self.is_active(version), busy, version.lifecycle.announced

        return sorted(self, key=rank, reverse=True)

    def find(self, tag: str | None) -> VersionState:
        """The first-ranked version with this `NAME:VERSION` or name; with None, of them all."""
        ordered = self.ordered()
        for version in ordered:
            if tag in (None, version.model.tag, version.model.name):
                return version
        known = ", ".join(version.model.tag for version in ordered) or "none yet"
        raise BadInput(f"the monitor knows no version {tag or 'at all'}; it knows {known}")

    def announce(self, announcement: Announcement, time: float) -> None:
        """Add or update a version. If its reference has changed, adopted ones are dropped."""
        model, packed = announcement.model, announcement.reference
        fallback = announcement.fallback_reference
        version = self.get(model.key)
        if version and fallback and not version.lifecycle.fallback_reference:
            return
        if not (version and _same_arrays(packed, self._shipped_reference(model.key))):
            reference = ReferenceData(unpack_log(packed))
            if reference.log.classes != model.classes:
                return
            if version:
                version.set_reference(reference)
            else:
                lifecycle = Lifecycle(announced=time, fallback_reference=fallback, epoch=time)
                version = VersionState(model, reference, lifecycle, self._settings)
            self._database.execute("DELETE FROM adoptions WHERE model = ?", (model.key,))
        version.record_announcement(model, time, fallback_reference=fallback)
        self._states[model.key] = version
        self._database.execute(
            "REPLACE INTO models VALUES (?, ?, ?)",
            (model.key, orjson.dumps(encode_version(model)), packed),
        )

    def adopt(self, version: VersionState, reference: ReferenceData) -> None:
        shipped = unpack_log(self._shipped_reference(version.model.key))
        version.set_reference(reference._replace(shipped=shipped))
        self._database.execute(
            "INSERT INTO adoptions (model, since, until, reference) VALUES (?, ?, ?, ?)",
            (version.model.key, reference.since, reference.until, pack_log(reference.log)),
        )
        self._drop_adoptions(version, f"LIMIT -1 OFFSET {MAX_ADOPTIONS}")

    def revert(self, version: VersionState) -> None:
        self._drop_adoptions(version, "LIMIT 1")
        version.set_reference(self._load_reference(version.model.key))

    def forget_subjects(self, subjects: Collection[int]) -> None:
        """Unlink these subjects from the rows that statistics and adopted references hold."""
        for version in self:
            version.lifecycle.retries.clear()  # they are by input id
            if subjects:
                version.forget_subjects(subjects)
        for id_, packed in self._database.execute("SELECT id, reference FROM adoptions").fetchall():
            unlinked = pack_log(anonymised(unpack_log(packed)))
            self._database.execute(
                "UPDATE adoptions SET reference = ? WHERE id = ?", (unlinked, id_)
            )

    def save(self, now: float) -> None:
        """Save each version. All but the latest are deleted once their predictions have expired."""
        latest = max((version.lifecycle.last_seen for version in self), default=0)
        cutoff = min(latest, now - self._settings.ledger_days * DAY - GRACE_SECONDS)
        for key, version in list(self._states.items()):
            if version.lifecycle.last_seen < cutoff:
                del self._states[key]
                self._database.execute("DELETE FROM models WHERE key = ?", (key,))
                for table in ("lives", "watches", "adoptions"):
                    self._database.execute(f"DELETE FROM {table} WHERE model = ?", (key,))
                continue
            self._database.execute(
                "REPLACE INTO lives VALUES (?, ?)", (key, version.lifecycle.to_json())
            )
            if version.dirty:
                self._database.execute(
                    "REPLACE INTO watches VALUES (?, ?, ?)", (key, *version.take_checkpoint())
                )

    def _load_reference(self, key: int) -> ReferenceData:
        shipped = unpack_log(self._shipped_reference(key))
        adopted = self._database.execute(
            "SELECT reference, since, until FROM adoptions WHERE model = ? ORDER BY id DESC", (key,)
        ).fetchone()
        if adopted is None:
            return ReferenceData(shipped)
        packed, since, until = adopted
        return ReferenceData(unpack_log(packed), since, until, shipped)

    def _shipped_reference(self, key: int) -> bytes:
        record = self._database.execute("SELECT reference FROM models WHERE key = ?", (key,))
        return bytes(record.fetchone()[0])

    def _drop_adoptions(self, version: VersionState, which: str) -> None:
        latest = f"SELECT id FROM adoptions WHERE model = ? ORDER BY id DESC {which}"
        self._database.execute(
            f"DELETE FROM adoptions WHERE id IN ({latest})", (version.model.key,)
        )


def _same_arrays(one: bytes, other: bytes) -> bool:
    """Another release of NumPy or Python may pack the same arrays into other bytes."""
    if one == other:
        return True
    ours, theirs = unpack_arrays(one), unpack_arrays(other)
    return ours.keys() == theirs.keys() and all(
        np.array_equal(array, theirs[name], equal_nan=array.dtype.kind == "f")
        for name, array in ours.items()
    )
