"""What the detectors that compare groups with one another do alike."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from evenhand.core.group_registry import Admission, GroupRegistry
from evenhand.core.schemas.alerts import AlertName
from evenhand.core.tolerances import Tolerances
from evenhand.monitoring.detection.alert_tracker import (
    AlertTracker,
    EventTime,
    ScanResult,
    Transition,
)
from evenhand.monitoring.detection.arrays import Floats, Ints
from evenhand.monitoring.detection.group_splits import GroupSplit, group_splits
from evenhand.monitoring.detection.row_history import RowHistory, history_schedule
from evenhand.monitoring.detection.schedule import ScanWindows, power_of_two

MIN_CELLS = 128
"""Even a few groups are tested only every 64 rows, as a gap takes hundreds to show."""
CROSSING_SPACING, CROSSING_OVERLAP = 4, 4
"""A pair of attributes is tested less often than one, and the more pairs there are the less."""


class GroupComparison(ABC):
    """Compares each group with others over the same windows of rows, and tracks one alert for it.

    A subclass says which event is counted, and when a group's rate of it is too far from theirs.
    """

    def __init__(
        self,
        alert: AlertName,
        history: RowHistory,
        groups: GroupRegistry,
        tolerances: Tolerances,
        *,
        strata: int,
    ) -> None:
        self._alert, self._history, self._strata = alert, history, strata
        self._groups, self._tolerances = groups, tolerances
        self.trackers: dict[tuple[str, str], AlertTracker] = {}
        """By attribute and group. A group has none until it is first found to trail."""

    @abstractmethod
    def _events(self, rows: slice) -> Ints:
        """For these rows of the history, twice the stratum, plus 1 for an event."""

    @abstractmethod
    def _screen(
        self, split: GroupSplit, counts: Floats, windows: ScanWindows
    ) -> tuple[Floats, Callable[[int, ScanWindows], ScanResult]]:
        """The strength by window and group, and a test of one group in some of those windows.

        `counts` is by window, group and stratum, and then has the rows without and with the event.
        """

    def advance(self, before: int) -> Iterator[Transition]:
        """Run the tests that have fallen due since there were `before` rows."""
        splits = list(group_splits(self._groups, self._history, self._strata))
        attributes = {split.attribute for split in splits}
        yield from self._forget([scope for scope in self.trackers if scope[0] not in attributes])
        for split in splits:
            yield from self._advance(split, before)

    def restore(self, trackers: Sequence[AlertTracker]) -> None:
        self.trackers = {(each.attribute or "", each.group or ""): each for each in trackers}

    def release(self, admission: Admission, now: EventTime) -> Iterator[Transition]:
        """Forget the groups that have lost their places. Their crossings go at the next test."""
        for scope in admission.released_among(self.trackers):
            yield from self.trackers.pop(scope).clear(now)

    def _forget(self, scopes: list[tuple[str, str]]) -> Iterator[Transition]:
        count = self._history.count
        for scope in scopes:
            yield from self.trackers.pop(scope).clear(self._history.span(count - 1, count)[1])

    def _advance(self, split: GroupSplit, before: int) -> Iterator[Transition]:
        history, attribute = self._history, split.attribute
        # Rounding keeps the schedule the same while a few more groups turn up.
        cells = max(power_of_two(len(split) - 1), 2) * self._strata
        schedule = history_schedule(max(cells, MIN_CELLS), self._tolerances)
        if split.is_crossing:
            cells = max(CROSSING_SPACING * cells, MIN_CELLS) * power_of_two(split.searched / 2)
            schedule = history_schedule(cells, self._tolerances, overlap=CROSSING_OVERLAP)
        windows = schedule.between(before, history.count)
        if not len(windows := windows.bonferroni(2 * len(split) * split.searched)):
            return
        newest, width = slice(windows.start.min() - history.count, None), 2 * self._strata
        places = split.codes(history, newest) * width + self._events(newest)
        counts = history.count_cells(places, len(split) * width, windows.start, windows.end)
        counts = counts.reshape(len(windows), len(split), self._strata, 2)
        strength, test = self._screen(split, counts, windows)
        suspects = np.flatnonzero(strength.max(axis=0) >= 1).tolist()
        tracked = [group for own, group in self.trackers if own == attribute]
        if not (suspects or tracked):
            return
        names = split.names()
        codes = {name: code for code, name in enumerate(names)}
        yield from self._forget([(attribute, group) for group in tracked if group not in codes])
        on = [codes[g] for g in tracked if g in codes and self.trackers[attribute, g].alert]
        for code in sorted({*suspects, *on}):
            if name := names[code]:
                fresh = AlertTracker(self._alert, attribute, name)
                tracker = self.trackers.setdefault((attribute, name), fresh)
                tracker.align_hold(schedule)
                yield from tracker.advance(windows, partial(test, code), schedule, history)
