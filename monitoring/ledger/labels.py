"""Labels in SQLite: those joined to a prediction, and those that wait for one."""

import sqlite3
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import orjson

from evenhand.monitoring.ledger.spelling import parse

MAX_ATTRIBUTES = 64
_LISTED = "IN (SELECT value FROM json_each(?))"


class Label(NamedTuple):
    """As it was sent."""

    target: int
    """An address or a key."""
    label: str
    kind: str
    groups: str
    time: float


class Joined(NamedTuple):
    """The label in force for one prediction. It holds all that an export needs."""

    address: int
    kind: str
    label: str
    """A class of the model."""
    given: str | None
    """The label as it was sent, where that is not the class's own name."""
    groups: str
    """The prediction's, with those of its labels laid over them."""
    time: float
    era: float
    """Tells which reference's statistics took it in."""
    input_id: str | None
    subject: str | None
    model: str


_JOINED = ", ".join(Joined._fields)


class LabelStore:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self.count: int = database.execute("SELECT count(*) FROM labels").fetchone()[0]
        self.waiting: int = database.execute("SELECT count(*) FROM waiting").fetchone()[0]
        self.attributes = {name for (name,) in database.execute("SELECT name FROM attributes")}
        """Of the labels that can be exported."""

    def of(self, addresses: Iterable[int]) -> dict[tuple[int, str], Joined]:
        """By address and kind."""
        records = self._database.execute(
            f"SELECT {_JOINED} FROM labels WHERE address {_LISTED}", _as_list(addresses)
        )
        return {record[:2]: Joined(*record) for record in records}

    def put(self, labels: Sequence[Joined], *, new: int) -> None:
        self._database.executemany(
            f"REPLACE INTO labels ({_JOINED}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", labels
        )
        self.count += new
        for spelt in {label.groups for label in labels if label.input_id}:
            for name in parse(spelt).keys() - self.attributes:
                if len(self.attributes) < MAX_ATTRIBUTES:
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

    def exported(self, *, after: int, most: int) -> list[tuple[int, Joined]]:
        """One label for each input id: its latest sample, or failing that its latest report."""
        records = self._database.execute(
            f"SELECT id, {_JOINED} FROM labels AS one NOT INDEXED"
            " WHERE id > ? AND input_id IS NOT NULL AND id = ("
            "   SELECT id FROM labels WHERE input_id = one.input_id"
            "   ORDER BY kind DESC, time DESC, id DESC LIMIT 1"
            " ) ORDER BY id LIMIT ?",
            (after, most),
        )
        return [(record[0], Joined(*record[1:])) for record in records]

    def drop_unexportable(self, addresses: range) -> None:
        self.count -= self._database.execute(
            "DELETE FROM labels WHERE address >= ? AND address < ? AND input_id IS NULL",
            (addresses.start, addresses.stop),
        ).rowcount

    def trim(self, *, before: float, most: int) -> float:
        """Drop the oldest. Returns when the newest of those was sent, or 0."""
        dropped, newest = self._trim("labels", before, self.count - most)
        self.count -= dropped
        return newest

    def wait(self, labels: Sequence[Label]) -> None:
        self._database.executemany(
            "INSERT INTO waiting (target, label, kind, groups, time) VALUES (?, ?, ?, ?, ?)", labels
        )
        self.waiting += len(labels)

    def claim(self, addresses: range, keys: Iterable[int]) -> list[Label]:
        """Take out the labels that were waiting for these addresses or keys."""
        if not self.waiting:
            return []
        where = f"FROM waiting WHERE (target >= ? AND target < ?) OR target {_LISTED}"
        values = (addresses.start, addresses.stop, *_as_list(keys))
        records = self._database.execute(
            f"SELECT target, label, kind, groups, time {where} ORDER BY id", values
        ).fetchall()
        if records:
            self.waiting -= self._database.execute(f"DELETE {where}", values).rowcount
        return [Label(*record) for record in records]

    def trim_waiting(self, *, before: float, most: int) -> None:
        self.waiting -= self._trim("waiting", before, self.waiting - most)[0]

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


def _as_list(numbers: Iterable[int]) -> tuple[str]:
    return (orjson.dumps(list(numbers)).decode(),)
