"""Turns a test's results into an alert that goes on once, stays on, and goes off."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Annotated, NamedTuple, Protocol

import numpy as np
from pydantic import ConfigDict, Field, with_config

from evenhand.core.schemas.alerts import SEVERITIES, Alert, AlertCause, AlertName
from evenhand.monitoring.detection.arrays import Floats
from evenhand.monitoring.detection.schedule import ScanSchedule, ScanWindows

MIN_WINDOW = 32
HOLD_FACTOR = 3
"""The hold window is this many times the window that raised the alert, or than `MIN_WINDOW`."""
HELD_TWICE_AS_LONG = ("ModelDegraded", "ClassMixDrift")
"""They can afford to clear late: they page nobody, and their rows come quickly."""
RELAPSE_WITHIN_HOLDS = 8
"""An alert that returns within this many hold windows is held for twice as long as last time."""
YEAR_3000 = 3.25e10


class Explanation(NamedTuple):
    """What a test found in one window, as the alert will word it."""

    sentence: str
    cause: AlertCause
    class_: str | None = None


class ScanResult(NamedTuple):
    """A test's outcome for each window: a strength (1 or more is significant), and why."""

    strength: Floats
    """The test statistic over its critical value, so 1 or more is significant."""
    explain: Callable[[int], Explanation]
    """Takes a position in `strength`. It is lazy because few windows are ever explained."""


type WindowTest = Callable[[ScanWindows], ScanResult]


class EventTime(NamedTuple):
    """A moment in a model version's traffic, as a row number and that row's timestamp."""

    row: int
    time: float
    """NaN where rows have none."""

    def __str__(self) -> str:
        if not 0 <= self.time < YEAR_3000:
            return f"row {self.row:,}"
        return f"{datetime.fromtimestamp(self.time, UTC):%Y-%m-%d %H:%M:%S} UTC"


class EventTimeSource(Protocol):
    """A store of rows that can say when a window of them began and ended."""

    def span(self, start: int, end: int) -> tuple[EventTime, EventTime]:
        """When the window began, and when the monitor had all of it."""


class Transition(NamedTuple):
    """An alert's turning on or off, and the window that decided it."""

    name: AlertName
    alert: Alert | None
    """None if it turned off."""
    window: ScanWindows
    """A batch of one."""
    start_row: int
    end_row: int
    """These count all of the model version's rows, while `window` counts the tested stream's."""


@with_config(ConfigDict(serialize_by_alias=True))
@dataclass(slots=True)
class AlertTracker:
    """The on/off state of one alert, with hysteresis so that it does not flap.

    The alert turns on at the first significant window. From then on a *hold window*, several times
    as long, is tested at a much lower threshold, and the alert turns off when that test fails. So a
    fault that was only just detected stays on, and a gross one clears quickly once it is mended.

    The fields are part of the saved state, under their aliases where they have one.
    """

    name: AlertName
    attribute: str | None = None
    group: str | None = None
    alert: Alert | None = None
    """None while it is off."""
    since: str = ""
    hold_rows: Annotated[int, Field(alias="hold")] = 0
    """The length of the latest hold window."""
    earliest_start: Annotated[int, Field(alias="floor")] = 0
    """Windows that start before this are ignored, so the test starts afresh after an alert."""

    def advance(
        self,
        windows: ScanWindows,
        test: WindowTest,
        schedule: ScanSchedule,
        source: EventTimeSource,
    ) -> Iterator[Transition]:
        """Test the windows in order, pausing at each transition so that the caller can react."""
        while len(eligible := self._eligible(windows)):
            strength, explain = test(eligible)
            turning = np.flatnonzero((strength >= 1) != eligible.firing)
            if not len(turning):
                if self.alert:
                    self._set_alert(explain(len(eligible) - 1), self.alert.row, self.alert.time)
                return
            end = int(eligible.end[turning[0]])
            at = int(np.where(eligible.end == end, strength, -1).argmax())
            start = int(eligible.start[at])
            began, ended = source.span(start, end)
            if self.alert:
                self.clear(end)
            else:
                self.hold_rows = schedule.length_covering(self._hold_after(start, end))
                self.earliest_start, self.since = start, str(began)
                time = ended.time if np.isfinite(ended.time) else None
                self._set_alert(explain(at), ended.row, time)
            yield Transition(self.name, self.alert, eligible[at : at + 1], began.row, ended.row)
            windows = windows[windows.end > end]

    def clear(self, position: int) -> None:
        """Turn the alert off, and ignore the stream's rows up to `position`."""
        self.alert, self.earliest_start = None, position

    def align_hold(self, schedule: ScanSchedule) -> None:
        """Round the hold window to a length that this schedule tests, or it would never be due."""
        if self.hold_rows:
            self.hold_rows = schedule.length_covering(self.hold_rows)

    def _hold_after(self, start: int, end: int) -> int:
        relapse = start - self.earliest_start < RELAPSE_WITHIN_HOLDS * self.hold_rows
        factor = HOLD_FACTOR * (2 if self.name in HELD_TWICE_AS_LONG else 1)
        return max(factor * max(end - start, MIN_WINDOW), 2 * self.hold_rows * relapse)

    def _eligible(self, windows: ScanWindows) -> ScanWindows:
        if self.alert:
            holds = windows.end - windows.start == self.hold_rows
            return replace(windows[holds & (windows.start >= self.earliest_start)], firing=True)
        if not len(windows) or windows.start.min() >= self.earliest_start:
            return windows
        return windows[windows.start >= self.earliest_start]

    def _set_alert(self, explanation: Explanation, row: int, time: float | None) -> None:
        where = f", for {self.attribute}={self.group}" if self.attribute else ""
        self.alert = Alert(
            alert=self.name,
            severity=SEVERITIES[self.name],
            row=row,
            time=time,
            attribute=self.attribute,
            group=self.group,
            class_=explanation.class_,
            cause=explanation.cause,
            message=f"Since {self.since}{where}, {explanation.sentence}",
        )


def raised(transitions: Iterable[Transition]) -> list[Alert]:
    """The alerts that these transitions turned on."""
    return [transition.alert for transition in transitions if transition.alert]
