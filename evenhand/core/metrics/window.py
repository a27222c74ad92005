"""The latest rows of a stream, by the time of their prediction."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from evenhand.core.categorical import MISSING
from evenhand.core.prediction_log import UNKNOWN, PredictionLog, concatenate

HOUR = 3_600
MAX_PENDING_BATCHES = 64


class SlidingWindow:
    """The rows of the hour before the newest row, up to `max_rows`.

    In slow traffic it reaches further back, to keep a fifth of `max_rows`.
    Rows may arrive in any order: old ones that come late do not push newer ones out.
    """

    def __init__(self, classes: tuple[str, ...], *, max_rows: int) -> None:
        self._max_rows = max_rows
        self._batches = [PredictionLog(classes, np.zeros(0, np.int32))]

    def add(self, log: PredictionLog) -> None:
        self._batches.append(replace(log, scores=None))
        if (
            len(self._batches) > MAX_PENDING_BATCHES
            or len(log) * MAX_PENDING_BATCHES > self._max_rows * 4
        ):
            self._compact()

    def remove(self, log: PredictionLog) -> None:
        """Take out one equal row for each of these, if it is still here."""
        held = self.rows()
        attributes = list(held.groups)
        unwanted = Counter(_keys(log, attributes))
        kept = np.ones(len(held), np.bool_)
        alike = np.arange(len(held))
        if held.time is not None and log.time is not None:
            alike = np.flatnonzero(np.isin(held.time, log.time))
        for row, key in zip(alike, _keys(held[alike], attributes), strict=True):
            if unwanted[key]:
                unwanted[key] -= 1
                kept[row] = False
        self._batches = [held[kept]]

    def rows(self) -> PredictionLog:
        self._compact()
        return self._batches[0]

    def _compact(self) -> None:
        """Join the pending batches. It is done lazily, as it costs far more than adding one."""
        if len(self._batches) > 1:
            self._batches = [self._latest(concatenate(self._batches))]

    def _latest(self, log: PredictionLog) -> PredictionLog:
        order, count = np.arange(len(log)), self._max_rows
        if log.time is not None and len(log):
            time = np.nan_to_num(log.time)
            order = np.argsort(time, kind="stable")
            in_the_hour = int(np.count_nonzero(time >= time.max() - HOUR))
            count = min(max(in_the_hour, self._max_rows // 5), self._max_rows)
        return log[order[-count:]]


def _keys(log: PredictionLog, attributes: list[str]) -> Iterator[tuple[object, ...]]:
    blank = np.zeros(len(log), np.int32)
    cells = [
        (blank if column is None else column).tolist()
        for column in (log.predicted, log.label, log.subject)
    ]
    for attribute in attributes:
        column = log.groups.get(attribute)
        names = (*column.values, UNKNOWN) if column else (UNKNOWN,)
        cells.append([names[code] for code in (column.codes if column else blank + MISSING)])
    return zip(*cells, strict=True)
