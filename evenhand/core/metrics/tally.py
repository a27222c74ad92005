"""Running sums over any number of rows, in memory that depends on groups and classes alone."""

from collections import Counter
from collections.abc import Callable, Collection

import numpy as np

from evenhand.core.categorical import MISSING, Categorical
from evenhand.core.metrics.sums import ClusteredRows, Floats, cluster_codes
from evenhand.core.prediction_log import UNKNOWN, PredictionLog

EVERYONE = ""
"""The attribute, and its only group, that stands for all rows together."""


class Tally:
    """Accumulates the confusion matrix and the sums behind every rate, for each group.

    Add a log to it a batch at a time, then pass it to `summarise`.
    """

    def __init__(self, classes: tuple[str, ...]) -> None:
        self.classes = classes
        self.confusion: Counter[tuple[int, int]] = Counter()
        self.sums: dict[str, dict[str, dict[str, Floats]]] = {EVERYONE: {EVERYONE: {}}}
        """By attribute, group and rate."""

    def add(self, log: PredictionLog) -> None:
        self.add_predictions(log)
        self.add_labels(log)

    def add_predictions(self, log: PredictionLog) -> None:
        self._add(log, ClusteredRows.prediction_sums)

    def add_labels(self, log: PredictionLog) -> None:
        log = log.labelled()
        if log.label is None:
            return
        size = len(self.classes)
        cells, counts = np.unique(log.label * size + log.predicted, return_counts=True)
        for cell, count in zip(cells.tolist(), counts.tolist(), strict=True):
            self.confusion[divmod(cell, size)] += count
        self._add(log, ClusteredRows.label_sums)

    def pool_smallest(
        self, attribute: str, *, keep: int, spare: Collection[str], into: str
    ) -> None:
        """Merge groups into one, except those in `spare` and the `keep` largest of the others."""
        groups = self.sums.get(attribute, {})
        by_size = sorted(
            groups.keys() - {into, *spare}, key=lambda name: (-groups[name]["share"][0, 0], name)
        )
        for name in by_size[keep:]:
            pooled = groups.setdefault(into, {})
            for rate, sums in groups.pop(name).items():
                pooled[rate] = pooled.get(rate, 0.0) + sums

    def _add(
        self,
        log: PredictionLog,
        sums_of: Callable[[ClusteredRows, PredictionLog], dict[str, Floats]],
    ) -> None:
        cluster = cluster_codes(log)
        everyone = Categorical(np.zeros(len(log), np.int32), (EVERYONE,))
        for attribute, column in {**log.groups, EVERYONE: everyone}.items():
            names = column.values if UNKNOWN in column.values else (*column.values, UNKNOWN)
            codes = np.where(column.codes == MISSING, names.index(UNKNOWN), column.codes)
            sums = sums_of(ClusteredRows(codes.astype(np.int64), len(names), cluster), log)
            for code in np.flatnonzero(np.bincount(codes)):
                held = self.sums.setdefault(attribute, {}).setdefault(names[code], {})
                for rate, by_group in sums.items():
                    held[rate] = held.get(rate, 0.0) + by_group[:, code]
