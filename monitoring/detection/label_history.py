"""The store of labelled rows that the tests on labels read."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from evenhand.core.group_registry import GroupRegistry
from evenhand.core.prediction_log import PredictionLog
from evenhand.monitoring.detection.arrays import Floats, Ints, Mask
from evenhand.monitoring.detection.row_history import GROUP_PREFIX, RowHistory, columns_of

RECENT_LENGTHS = 2 ** np.arange(3, 10)

type Scope = tuple[str | None, str | None]
"""An attribute and one of its groups."""
EVERYONE: Scope = None, None


class LabelHistory(RowHistory):
    """A `RowHistory` of labelled rows, each of which arrives with its label."""

    def __init__(self, groups: GroupRegistry) -> None:
        super().__init__(groups)
        self.columns["label"] = np.zeros(0, np.int32)

    def remove(self, log: PredictionLog) -> Mask:
        """Take out the newest equal row for each of these, and say which were found."""
        wanted = columns_of(log)
        names = [name for name in wanted if name in self.columns]
        times = (np.nan_to_num(columns["time"]) for columns in (self.columns, wanted))
        alike = np.flatnonzero(np.isin(*times))[::-1]
        missing = Counter(keys := _keys(wanted, names, slice(None)))
        kept, found = np.ones(len(self), np.bool_), set()
        for row, key in zip(alike, _keys(self.columns, names, alike), strict=True):
            if missing[key]:
                missing[key] -= 1
                kept[row] = False
                found.add(key)
        self._keep(kept)
        return np.array([key in found for key in keys], np.bool_)

    def rows_of(self, scope: Scope) -> Mask | slice:
        attribute, group = scope
        if not (attribute and group):
            return slice(None)
        codes = self.columns.get(GROUP_PREFIX + attribute, np.zeros(len(self)))
        return np.asarray(codes == self._groups.values[attribute].index(group))

    def latest_shares(
        self, scope: Scope, first_rows: Floats, rows: Floats, classes: list[int]
    ) -> tuple[Floats, Floats]:
        """These classes' share of the last 8, 16... 512 labels, and how many labels that is.

        There is one row for each of `rows`, from the labels that had arrived by that row. Its last
        column is of those that arrived after `first_rows`.
        """
        own = self.rows_of(scope)
        label, arrived = self.codes("label")[own], self.codes("row")[own]
        hits = np.concatenate([[0], np.isin(label, classes).cumsum()])
        earlier, known = np.searchsorted(np.sort(arrived), [first_rows, rows], side="right")[
            ..., None
        ]
        sizes = np.hstack([np.minimum(RECENT_LENGTHS, known), known - earlier])
        return (hits[known] - hits[known - sizes]) / np.maximum(sizes, 1), sizes.astype(np.float64)


def _keys(
    columns: Mapping[str, NDArray[np.generic]], names: list[str], rows: Ints | slice
) -> list[tuple[object, ...]]:
    return list(zip(*(np.nan_to_num(columns[name][rows]).tolist() for name in names), strict=True))
