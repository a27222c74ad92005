"""Erases what a ledger holds of some subjects or input ids."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import orjson

from evenhand.monitoring.ledger.ids import input_keys
from evenhand.monitoring.ledger.rows import INPUT_ID, LedgerRows
from evenhand.monitoring.ledger.store import LedgerStore

PAGE_CHUNKS = 2_000


@dataclass(frozen=True, slots=True)
class Erasure:
    """Whom to forget. The work is done a page at a time, so that monitoring goes on meanwhile."""

    subjects: Collection[int]
    """Their keyed hashes."""
    input_ids: Collection[str]

    def predictions(self, store: LedgerStore, *, after: int) -> tuple[int, int, int | None]:
        """Erase from the chunks that follow this id, and with them their labels and keys.

        Returns the numbers of predictions and labels, and where to go on, if anywhere.
        """
        page, addresses = store.chunks.ids(after=after, limit=PAGE_CHUNKS), []
        for id_ in page:
            if (rows := store.chunks.read(id_)) and (chosen := self._among(rows)).any():
                addresses += rows.table["address"][chosen].tolist()
                rows.erase(chosen)
                store.chunks.replace(id_, rows)
        store.keys.remove(addresses)
        labels = store.labels.delete("address", addresses)
        labels += len(store.labels.take_pending(range(0), addresses))
        return len(addresses), labels, page[-1] if len(page) == PAGE_CHUNKS else None

    def labels(self, store: LedgerStore) -> int:
        """Erase the labels that have outlived their predictions, or still wait for them."""
        query = "SELECT DISTINCT input_id FROM labels WHERE trim(input_id) IN"
        query += " (SELECT value FROM json_each(?))"
        spellings = store.database.execute(query, (orjson.dumps(list(self.input_ids)).decode(),))
        return (
            store.labels.delete("input_id", [name for (name,) in spellings.fetchall()])
            + store.labels.delete("subject", [f"{subject:016x}" for subject in self.subjects])
            + len(store.labels.take_pending(range(0), input_keys(self.input_ids).tolist()))
        )

    def _among(self, rows: LedgerRows) -> np.typing.NDArray[np.bool_]:
        named = [bool(name) and name.strip() in self.input_ids for name in rows.texts[:, INPUT_ID]]
        return np.isin(rows.table["subject"], np.array(list(self.subjects), np.uint64)) | named
