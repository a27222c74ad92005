"""Finds the rows that repeat an earlier one, and points their `original` at it.

Both functions take rows in the order of time, the places of those that have a key, and their
keys. They return which of the keys belong to rows that count.
"""

import numpy as np
from numpy.typing import NDArray

from evenhand.monitoring.ledger.rows import LedgerRows
from evenhand.monitoring.ledger.store import RETRY_SECONDS, Store

SCORE_NOISE = 1e-3
"""An engine may score one input a little differently in another batch."""


def mark_repeats(
    rows: LedgerRows, named: NDArray[np.intp], keys: NDArray[np.int64], store: Store
) -> NDArray[np.bool_]:
    """An event's id names one prediction for as long as the ledger holds it."""
    addresses, earlier = rows.table["address"][named], store.keys.find(keys)
    _, first, places = np.unique(keys, return_index=True, return_inverse=True)
    counted = np.where(earlier != 0, earlier, addresses[first[places]])
    fresh: NDArray[np.bool_] = counted == addresses
    rows.table["original"][named[~fresh]] = counted[~fresh]
    return fresh


def mark_retries(
    rows: LedgerRows,
    named: NDArray[np.intp],
    keys: NDArray[np.int64],
    store: Store,
    *,
    model: int,
    since: float,
) -> NDArray[np.bool_]:
    """An input id is a retry only if it comes soon, with the same answer: callers reuse them."""
    table, earlier = rows.table[named], store.keys.find(keys, since=since)
    held = store.chunks.fetch(earlier[earlier != 0].tolist(), row_types={model: table.dtype})
    stored = held[model].table if held else table[:0]
    _, places, counts = np.unique(keys, return_inverse=True, return_counts=True)
    suspects = np.flatnonzero((earlier != 0) | (counts[places] > 1))

    known = dict(zip(stored["address"].tolist(), _traits(stored), strict=True))
    latest: dict[int, _Traits] = {}
    originals = []
    for key, before, row in zip(
        keys[suspects].tolist(), earlier[suspects].tolist(), _traits(table[suspects]), strict=True
    ):
        first = latest.get(key) or known.get(before)
        if first and _alike(first, row):
            originals.append(first[0])
        else:
            originals.append(0)
            latest[key] = row
    rows.table["original"][named[suspects]] = originals
    fresh: NDArray[np.bool_] = rows.table["original"][named] == 0
    return fresh


_Traits = tuple[int, float, int, float]
"""Address, time, predicted class and its score."""


def _traits(table: NDArray[np.void]) -> list[_Traits]:
    confidence = np.nan_to_num(table["scores"]).max(axis=1, initial=0)
    columns = table["address"], table["time"], table["predicted"], confidence
    return list(zip(*(column.tolist() for column in columns), strict=True))


def _alike(one: _Traits, other: _Traits) -> bool:
    return (
        abs(one[1] - other[1]) <= RETRY_SECONDS
        and one[2] == other[2]
        and abs(one[3] - other[3]) <= SCORE_NOISE
    )
