"""The latest rows themselves, for the tests that cut them in many ways, and their schedule."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from evenhand.core.group_registry import Admission, GroupRegistry
from evenhand.core.groups import OTHER
from evenhand.core.prediction_log import PredictionLog, time_order
from evenhand.core.tolerances import Tolerances
from evenhand.monitoring.detection.alert_tracker import EventTime
from evenhand.monitoring.detection.arrays import Floats, Ints, Mask
from evenhand.monitoring.detection.schedule import ScanSchedule, power_of_two

MAX_ROWS = 65_536
GROUP_PREFIX = "group."


class RowHistory:
    """The latest rows, in the order of their predictions, whenever they arrived.

    `columns` has `predicted`, `time`, `row` (the monitor's row number at the arrival) and each
    attribute. The newest row is at position `count`, which only grows: a row that comes late, or is
    taken back, shifts the rows before it.
    """

    def __init__(self, groups: GroupRegistry) -> None:
        self._groups = groups
        self.count = 0
        self.columns: dict[str, NDArray[np.generic]] = {
            "predicted": np.zeros(0, np.int32),
            "time": np.zeros(0),
            "row": np.zeros(0, np.int64),
        }
        self._arrivals = np.zeros((0, 2))

    def __len__(self) -> int:
        return len(self.columns["row"])

    def codes(self, name: str, rows: slice = slice(None)) -> Ints:
        return np.asarray(self.columns[name][rows], np.int64)

    def add(self, log: PredictionLog, rows: Ints, now: Floats) -> None:
        """Add admitted rows, with the monitor's row number and time as each arrived."""
        held, new = min(len(self), MAX_ROWS), columns_of(log) | {"row": rows}
        for name in new.keys() | self.columns.keys():
            old = self.columns.get(name, np.zeros(held, np.int32))
            self.columns[name] = np.concatenate(
                [old[len(old) - held :], new.get(name, np.zeros(len(log), np.int32))]
            )
        time = np.asarray(self.columns["time"], np.float64)
        if (np.diff(time[max(held - 1, 0) :]) < 0).any():
            self._keep(time_order(time))
        self.count += len(log)
        self._arrivals = np.column_stack([rows, now])

    def drop_after(self, time: float) -> None:
        self._keep(~(np.asarray(self.columns["time"], np.float64) > time))

    def release(self, admission: Admission) -> None:
        """Move the rows of groups that have lost their places to `OTHER`."""
        for attribute in admission.released_attributes:
            self.columns.pop(GROUP_PREFIX + attribute, None)
        for attribute, groups in admission.released_groups.items():
            if (codes := self.columns.get(GROUP_PREFIX + attribute)) is not None:
                other = np.int32(self._groups.values[attribute].index(OTHER))
                pooled = np.where(np.isin(codes, list(groups.values())), other, codes)
                self.columns[GROUP_PREFIX + attribute] = pooled

    def count_cells(self, cells: Ints, size: int, start: Ints, end: Ints) -> Floats:
        """Count each span's rows in each of `size` cells, given the newest rows' `cells`."""
        ends, starts = (np.maximum(at - self.count + len(cells), 0) for at in (end, start))
        edges, places = np.unique(np.concatenate([starts, ends]), return_inverse=True)
        blocks = np.repeat(np.arange(1, len(edges)) * size, np.diff(edges))
        counts = np.bincount(blocks + cells[edges[0] : edges[-1]], minlength=len(edges) * size)
        totals = counts.reshape(-1, size).cumsum(axis=0, dtype=np.float64)
        return np.asarray(totals[places[len(start) :]] - totals[places[: len(start)]])

    def span(self, start: int, end: int) -> tuple[EventTime, EventTime]:
        first = max(start - self.count + len(self), 0)
        row, time = self._arrivals[end - self.count - 1].tolist()
        began = EventTime(self.columns["row"][first].item(), self.columns["time"][first].item())
        return began, EventTime(int(row), time)

    def latest_columns(self) -> dict[str, NDArray[np.generic]]:
        """The columns, cut to the rows that a later window can reach."""
        return {name: column[-MAX_ROWS:] for name, column in self.columns.items()}

    def restore(self, count: int, columns: dict[str, NDArray[np.generic]]) -> None:
        self.count, self.columns = count, columns

    def _keep(self, which: Mask | Ints) -> None:
        self.columns = {name: column[which] for name, column in self.columns.items()}


def history_schedule(cells: int, tolerances: Tolerances, *, overlap: int = 8) -> ScanSchedule:
    """The schedule of a test on a `RowHistory`. The more cells, the less often it runs."""
    step = min(max(16, power_of_two(cells / 2)), MAX_ROWS // 16)
    return _schedule(step, overlap, tolerances.rows_per_false_alarm)


@lru_cache(maxsize=64)
def _schedule(step: int, overlap: int, rows_per_false_alarm: float) -> ScanSchedule:
    return ScanSchedule(
        step=step,
        shortest=2 * step,
        longest=MAX_ROWS,
        overlap=overlap,
        rows_per_false_alarm=rows_per_false_alarm,
    )


def columns_of(log: PredictionLog) -> dict[str, NDArray[np.generic]]:
    return {
        **({} if log.label is None else {"label": log.label}),
        "predicted": log.predicted,
        "time": np.full(len(log), np.nan) if log.time is None else log.time,
        **{GROUP_PREFIX + name: column.codes for name, column in log.groups.items()},
    }
