"""The storage of labels in SQLite."""

import sqlite3
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple
from zlib import crc32

import orjson

from evenhand.core.names import name_key
from evenhand.monitoring.ledger.group_encoding import decode_groups
from evenhand.monitoring.ledger.losses import Losses

MAX_ATTRIBUTES = 64
_LISTED = "IN (SELECT value FROM json_each(?))"


class ReceivedLabel(NamedTuple):
    """A label as it was sent, before it is joined to a prediction."""

    target: int
    """An address or a key."""
    label: str
    kind: str
    groups: str
    time: float


class JoinedLabel(NamedTuple):
    """The label in force for one prediction. It holds all that an export needs."""

    address: int
    kind: str
    label: str
    """A class of the model."""
    given: str | None
    """The label as it was sent, where that is not the class's own name."""
    groups: str
    """The prediction's groups, overlaid with those that came with its labels."""
    time: float
    epoch: float
    """The `Lifecycle.epoch` of the statistics that hold this label; 0 if none do."""
    input_id: str | None
    subject: str | None
    model: str


COLUMNS = "address, kind, label, given, groups, time, era, input_id, subject, model"
"""The column of each field of `JoinedLabel`."""


class LabelStore:
    """Stores the labels that are joined to a prediction, and the pending ones that wait for one."""

    def __init__(self, database: sqlite3.Connection, losses: Losses) -> None:
        self._database, self._losses = database, losses
        self.count: int = database.execute("SELECT count(*) FROM labels").fetchone()[0]
        self.pending: int = database.execute("SELECT count(*) FROM waiting").fetchone()[0]
        self.attributes = {name for (name,) in database.execute("SELECT name FROM attributes")}
        """The attributes of the labels that can be exported, each in one spelling."""

    def fetch(self, addresses: Iterable[int]) -> dict[tuple[int, str], JoinedLabel]:
        """The labels of these predictions, by address and kind."""
        records = self._database.execute(
            f"SELECT id, {COLUMNS}, checksum FROM labels WHERE address {_LISTED}",
            _as_list(addresses),
        )
        return {label[:2]: label for _, label in self._sound(records.fetchall()) if label}

    def put(self, labels: Sequence[JoinedLabel], *, new: int) -> None:
        """Insert or replace labels, of which `new` replace none."""
        self._database.executemany(
            f"REPLACE INTO labels ({COLUMNS}, checksum) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            [(*label, _checksum(label)) for label in labels],
        )
        self.count += new
        known = set(map(name_key, self.attributes))
        for encoded in dict.fromkeys(label.groups for label in labels if label.input_id):
            for name in decode_groups(encoded):
                if len(known) < MAX_ATTRIBUTES and name_key(name) not in known:
                    known.add(name_key(name))
                    self.attributes.add(name)
                    self._database.execute("INSERT INTO attributes VALUES (?)", (name,))

    def bytes_each(self) -> int:
        """A generous size for a label with its indexes, judged by the latest ones."""
        (text,) = self._database.execute(
            "SELECT avg(length(CAST(groups || model || ifnull(given, '') AS BLOB))"
            " + 2 * length(CAST(ifnull(input_id, '') AS BLOB)))"
            " FROM (SELECT * FROM labels ORDER BY id DESC LIMIT 100)"
        ).fetchone()
        return int(128 + 1.25 * (text or 0))

    def exported(self, *, after: int, limit: int) -> list[tuple[int, JoinedLabel | None]]:
        """One label for each input id: its latest sample, or failing that its latest report.

        None stands for one that is damaged.
        """
        records = self._database.execute(
            f"SELECT id, {COLUMNS}, checksum FROM labels AS one NOT INDEXED"
            " WHERE id > ? AND input_id IS NOT NULL AND id = ("
            "   SELECT id FROM labels WHERE input_id = one.input_id"
            "   ORDER BY kind DESC, time DESC, id DESC LIMIT 1"
            " ) ORDER BY id LIMIT ?",
            (after, limit),
        )
        return self._sound(records.fetchall())

    def delete(
        self, column: Literal["id", "address", "input_id", "subject"], values: Iterable[Any]
    ) -> int:
        query = f"DELETE FROM labels WHERE {column} {_LISTED}"
        deleted = self._database.execute(query, _as_list(values)).rowcount
        self.count -= deleted
        return deleted

    def drop_unexportable(self, addresses: range) -> None:
        self.count -= self._database.execute(
            "DELETE FROM labels WHERE address >= ? AND address < ? AND input_id IS NULL",
            (addresses.start, addresses.stop),
        ).rowcount

    def trim(self, *, before: float, limit: int) -> float:
        """Drop the oldest. Returns when the newest of those was sent, or 0."""
        dropped, newest = self._trim("labels", before, self.count - limit)
        self.count -= dropped
        return newest

    def add_pending(self, labels: Sequence[ReceivedLabel]) -> None:
        self._database.executemany(
            "INSERT INTO waiting (target, label, kind, groups, time) VALUES (?, ?, ?, ?, ?)", labels
        )
        self.pending += len(labels)

    def take_pending(self, addresses: range, keys: Iterable[int]) -> list[ReceivedLabel]:
        """Remove and return the pending labels for these addresses or keys."""
        if not self.pending:
            return []
        where = f"FROM waiting WHERE (target >= ? AND target < ?) OR target {_LISTED}"
        values = (addresses.start, addresses.stop, *_as_list(keys))
        records = self._database.execute(
            f"SELECT target, label, kind, groups, time {where} ORDER BY id", values
        ).fetchall()
        if records:
            self.pending -= self._database.execute(f"DELETE {where}", values).rowcount
        return [ReceivedLabel(*record) for record in records]

    def trim_pending(self, *, before: float, limit: int) -> None:
        self.pending -= self._trim("waiting", before, self.pending - limit)[0]

    def drop_orphans(self, *, before: float) -> None:
        """Give up on the labels from before this time whose predictions were given ids."""
        if self.pending:
            query = "DELETE FROM waiting WHERE target > 0 AND time < ?"
            dropped = self._database.execute(query, (before,)).rowcount
            self.pending -= dropped
            self._losses.count("missing_prediction", dropped, "their predictions never came")

    def _sound(self, records: list[tuple[Any, ...]]) -> list[tuple[int, JoinedLabel | None]]:
        """From each record's id, `COLUMNS` and checksum. Damaged ones are dropped."""
        found = [(record[0], verified(record[1:])) for record in records]
        if damaged := [id_ for id_, label in found if label is None]:
            lost = self.delete("id", damaged)
            self._losses.count("damaged_ledger", lost, "labels fail their checksums")
        return found

    def _trim(self, table: str, before: float, excess: int) -> tuple[int, float]:
        last, dropped, newest = 0, 0, 0.0
        records = self._database.execute(f"SELECT id, time FROM {table} ORDER BY id")
        for id_, time in records:
            if dropped >= excess and time >= before:
                break
            last, dropped, newest = id_, dropped + 1, max(newest, time)
        records.close()
        if dropped:
            self._database.execute(f"DELETE FROM {table} WHERE id <= ?", (last,))
        return dropped, newest


def verified(record: Sequence[Any]) -> JoinedLabel | None:
    """The label in a record of `COLUMNS` and a checksum; None if it is damaged."""
    label = JoinedLabel(*record[:-1])
    return label if record[-1] in (None, _checksum(label)) else None


def _checksum(label: JoinedLabel) -> int:
    """Without the times, which a correction of the clock may change."""
    return crc32(orjson.dumps(label[:5] + label[7:], default=repr))


def _as_list(values: Iterable[Any]) -> tuple[str]:
    return (orjson.dumps(list(values)).decode(),)
