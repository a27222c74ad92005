"""The latest labelled rows, in the order of their predictions whenever the labels came."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from evenhand.core.groups import GroupRegistry
from evenhand.core.prediction_log import PredictionLog
from evenhand.monitoring.detection.latch import Stamp
from evenhand.monitoring.detection.looks import Floats, Ints, Looks, Mask

KEPT = 65_536
LATEST = 2 ** np.arange(3, 10)
GROUP = "group."


class Labels:
    """`columns` has label, predicted, time, row (the monitor's, on arrival) and each attribute.

    The newest row is at position `count`, which only grows: a label that comes late, or is taken
    back, shifts the rows before it.
    """

    def __init__(self, groups: GroupRegistry) -> None:
        self._groups = groups
        self.count = 0
        self.columns: dict[str, NDArray[np.generic]] = {
            "label": np.zeros(0, np.int32),
            "predicted": np.zeros(0, np.int32),
            "time": np.zeros(0),
            "row": np.zeros(0, np.int64),
        }
        self._arrivals = np.zeros((0, 2))

    def __len__(self) -> int:
        return len(self.columns["row"])

    def codes(self, name: str) -> Ints:
        return np.asarray(self.columns[name], np.int64)

    def add(self, log: PredictionLog, rows: Ints, now: Floats) -> None:
        """Admitted and labelled rows, with the monitor's row and time as each arrived."""
        held, new = min(len(self), KEPT), _columns(log) | {"row": rows}
        for name in new.keys() | self.columns.keys():
            old = self.columns.get(name, np.zeros(held, np.int32))
            self.columns[name] = np.concatenate(
                [old[len(old) - held :], new.get(name, np.zeros(len(log), np.int32))]
            )
        time = np.asarray(self.columns["time"], np.float64)
        if (np.diff(time[max(held - 1, 0) :]) < 0).any():
            # A row without a time stays behind the one before it.
            known = np.maximum.accumulate(np.where(np.isnan(time), 0, np.arange(len(time))))
            self._keep(np.argsort(np.nan_to_num(time[known]), kind="stable"))
        self.count += len(log)
        self._arrivals = np.column_stack([rows, now])

    def remove(self, log: PredictionLog) -> Mask:
        """Take out the newest equal row for each of these, and say which were found."""
        wanted = _columns(log)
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

    def tally(self, cells: Ints, size: int, looks: Looks) -> Floats:
        """For each look, how many of its rows fall in each cell. `cells` is the newest rows'."""
        ends, starts = (
            np.maximum(at - self.count + len(cells), 0) for at in (looks.end, looks.start)
        )
        edges, places = np.unique(np.concatenate([starts, ends]), return_inverse=True)
        blocks = np.repeat(np.arange(1, len(edges)) * size, np.diff(edges))
        counts = np.bincount(blocks + cells[edges[0] : edges[-1]], minlength=len(edges) * size)
        totals = counts.reshape(-1, size).cumsum(axis=0, dtype=np.float64)
        return np.asarray(totals[places[len(looks) :]] - totals[places[: len(looks)]])

    def span(self, start: int, end: int) -> tuple[Stamp, Stamp]:
        first = max(start - self.count + len(self), 0)
        row, time = self._arrivals[end - self.count - 1].tolist()
        began = Stamp(self.columns["row"][first].item(), self.columns["time"][first].item())
        return began, Stamp(int(row), time)

    def latest_shares(
        self, place: tuple[str | None, str | None], rows: Floats, classes: list[int]
    ) -> tuple[Floats, Floats]:
        """These classes' share of the last few, and more, labels known by each of `rows`."""
        attribute, group = place
        label, arrived = self.codes("label"), self.codes("row")
        if attribute and group:
            codes = self.columns.get(GROUP + attribute, np.zeros(len(self)))
            own = codes == self._groups.values[attribute].index(group)
            label, arrived = label[own], arrived[own]
        hits = np.concatenate([[0], np.isin(label, classes).cumsum()])
        known = np.searchsorted(np.sort(arrived), rows, side="right")[:, None]
        sizes = np.minimum(LATEST, known)
        return (hits[known] - hits[known - sizes]) / np.maximum(sizes, 1), sizes.astype(np.float64)

    def _keep(self, which: Mask | Ints) -> None:
        self.columns = {name: column[which] for name, column in self.columns.items()}


def _columns(log: PredictionLog) -> dict[str, NDArray[np.generic]]:
    assert log.label is not None
    return {
        "label": log.label,
        "predicted": log.predicted,
        "time": np.full(len(log), np.nan) if log.time is None else log.time,
        **{GROUP + name: column.codes for name, column in log.groups.items()},
    }


def _keys(
    columns: Mapping[str, NDArray[np.generic]], names: list[str], rows: Ints | slice
) -> list[tuple[object, ...]]:
    return list(zip(*(np.nan_to_num(columns[name][rows]).tolist() for name in names), strict=True))
