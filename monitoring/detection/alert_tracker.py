"""Turns a test's results into an alert that goes on once, stays on, and goes off."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Annotated, NamedTuple, Protocol

import numpy as np
from pydantic import ConfigDict, Field, with_config

from evenhand.core.schemas.alerts import SEVERITIES, Alert, AlertCause, AlertName, Loss
from evenhand.monitoring.detection.arrays import Floats, Mask
from evenhand.monitoring.detection.schedule import ScanSchedule, ScanWindows

MIN_WINDOW = 32
HOLD_FACTOR = 3
"""The hold window is this many times the window that raised the alert, or than `MIN_WINDOW`."""
HELD_TWICE_AS_LONG = ("ModelDegraded", "GroupDrift", "OutputDrift", "ClassMixDrift")
"""They can afford to clear late: they page nobody, and their rows come quickly."""
RELAPSE_WITHIN_HOLDS = 8
"""An alert that returns within this many hold windows is held for twice as long as last time."""
RECOVERED_SHARE, RECOVERY_ERRORS = 1 / 3, 5.0
"""An effect has gone at under this share of its size, and that many standard errors less."""
SELECTION_ERRORS = 2.0
"""The window that raises an alert overstates its effect, by about this many standard errors."""
YEAR_3000 = 3.25e10


class Explanation(NamedTuple):
    """What a test found in one window, as the alert will word it."""

    sentence: str
    cause: AlertCause
    class_: str | None = None
    loss: Loss | None = None
    measure: int = 0
    """Which of the test's measures found it, for `ScanResult.effect`."""


class ScanResult(NamedTuple):
    """A test's outcome for each window: a strength (1 or more is significant), and why."""

    strength: Floats
    """The test statistic over its critical value, so 1 or more is significant."""
    explain: Callable[[int], Explanation]
    """Takes a position in `strength`. It is lazy because few windows are ever explained."""
    effect: Callable[[int], tuple[Floats, Floats]] | None = None
    """For one measure, its departure from the baseline in each window, and the standard error."""
    is_slight: Callable[[int], Mask] | None = None
    """For one measure, the windows which show that any harm is within the tolerance."""

    def spread_over(self, tested: Mask) -> ScanResult:
        """The result for a batch of which only some windows were tested."""
        place, effect = tested.cumsum() - 1, self.effect

        def spread(values: Floats) -> Floats:
            found = np.zeros(len(tested))
            found[tested] = values
            return found

        def spread_effect(measure: int) -> tuple[Floats, Floats]:
            assert effect
            size, error = effect(measure)
            return spread(size), spread(error)

        return ScanResult(
            spread(self.strength), lambda at: self.explain(place[at]), effect and spread_effect
        )


type WindowTest = Callable[[ScanWindows], ScanResult]


class EventTime(NamedTuple):
    """A moment in a model version's traffic, as a row number and that row's timestamp."""

    row: int
    time: float
    """NaN where rows have none."""

    @property
    def known_time(self) -> float | None:
        return self.time if np.isfinite(self.time) else None

    def __str__(self) -> str:
        if not 0 <= self.time < YEAR_3000:
            return f"row {self.row:,}"
        return f"{datetime.fromtimestamp(self.time, UTC):%Y-%m-%d %H:%M:%S} UTC"


class EventTimeSource(Protocol):
    """A store of rows that can say when a window of them began and ended."""

    def span(self, start: int, end: int) -> tuple[EventTime, EventTime]:
        """When the window began, and when the monitor had all of it."""


class Transition(NamedTuple):
    """An alert's turning on or off."""

    alert: Alert
    on: bool
    at: EventTime
    window: ScanWindows | None = None
    """The one window that decided it, if a test did."""
    overruled: bool = False
    """Whether a warning ended because labels show no loss, though the outputs stay changed."""


@with_config(ConfigDict(serialize_by_alias=True))
@dataclass(slots=True)
class AlertTracker:
    """The on/off state of one alert, with hysteresis so that it does not flap.

    The alert turns on at the first significant window. From then on a *hold window*, several times
    as long, is tested at a much lower threshold, and the alert turns off when that test fails. It
    turns off sooner if a shorter window shows that the effect has gone.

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
    measure: int = 0
    effect: float = 0.0
    """The size of that measure in the latest window that kept the alert on."""

    def advance(
        self,
        windows: ScanWindows,
        test: WindowTest,
        schedule: ScanSchedule,
        source: EventTimeSource,
    ) -> Iterator[Transition]:
        """Test the windows in order, pausing at each transition so that the caller can react."""
        while len(eligible := self._eligible(windows)):
            result = test(eligible)
            if self.alert:
                transition = self._follow(eligible, result, source)
            else:
                transition = self._raise(eligible, result, schedule, source)
            if transition is None:
                return
            yield transition
            assert transition.window
            windows = windows[windows.end > transition.window.end]

    def turn_on(self, explanation: Explanation, began: EventTime, at: EventTime) -> Transition:
        self.since = str(began)
        self.alert = Alert(
            alert=self.name,
            severity=SEVERITIES[self.name],
            row=at.row,
            time=at.known_time,
            onset_row=began.row,
            onset_time=began.known_time,
            attribute=self.attribute,
            group=self.group,
            message="",
        )
        self.alert = self.reworded(explanation)
        return Transition(self.alert, True, at)

    def began_after(self, time: float | None) -> bool:
        return time is not None and bool(self.alert and (self.alert.time or 0) > time)

    def dated(self, at: EventTime) -> Transition:
        """Say that the alert turned on at this row, which is later than its window's end."""
        assert self.alert
        self.alert = self.alert.model_copy(update={"row": at.row})
        return Transition(self.alert, True, at)

    def reworded(self, explanation: Explanation) -> Alert:
        """The alert that is on, with a newer explanation."""
        assert self.alert
        where = f", for {self.attribute}={self.group}" if self.attribute else ""
        return self.alert.model_copy(
            update={
                "class_": explanation.class_,
                "cause": explanation.cause,
                "estimated_loss": explanation.loss,
                "message": f"Since {self.since}{where}, {explanation.sentence}",
            }
        )

    def reword(self, explanation: Explanation) -> None:
        self.alert = self.reworded(explanation)

    def clear(self, at: EventTime, position: int = 0) -> list[Transition]:
        """Turn the alert off if it is on, and ignore the stream's rows up to `position`."""
        ended = [Transition(self.alert, False, at)] if self.alert else []
        self.alert, self.earliest_start = None, position
        return ended

    def align_hold(self, schedule: ScanSchedule) -> None:
        """Round the hold window to a length that this schedule tests, or it would never be due."""
        if self.hold_rows:
            self.hold_rows = schedule.length_covering(self.hold_rows)

    def _raise(
        self,
        windows: ScanWindows,
        result: ScanResult,
        schedule: ScanSchedule,
        source: EventTimeSource,
    ) -> Transition | None:
        if not (significant := result.strength >= 1).any():
            return None
        end = int(windows.end[significant.argmax()])
        at = int(np.where(windows.end == end, result.strength, -1).argmax())
        start, explanation = int(windows.start[at]), result.explain(at)
        began, ended = source.span(start, end)
        self.hold_rows = schedule.length_covering(self._hold_after(start, end))
        self.earliest_start = start
        self.measure, self.effect = explanation.measure, 0.0
        if result.effect:
            size, error = result.effect(self.measure)
            self.effect = float(size[at] - SELECTION_ERRORS * error[at])
        return self.turn_on(explanation, began, ended)._replace(window=windows[at : at + 1])

    def _follow(
        self, windows: ScanWindows, result: ScanResult, source: EventTimeSource
    ) -> Transition | None:
        holds = windows.length == self.hold_rows
        over, size = holds & (result.strength < 1), np.zeros(len(windows))
        if result.effect:
            size, error = result.effect(self.measure)
            known = np.append(self.effect, size[holds])[holds.cumsum() - holds]
            gone = (size < known * RECOVERED_SHARE) & (known - size > RECOVERY_ERRORS * error)
            if result.is_slight and (halved := ~holds & (size < known / 2)).any():
                gone |= halved & result.is_slight(self.measure)
            over |= gone & ~holds & (result.strength < 1)
        stop = int(over.argmax()) if over.any() else len(windows)
        if len(supporting := np.flatnonzero(holds[:stop])):
            at = int(supporting[-1])
            self.reword(result.explain(at))
            self.effect = float(size[at])
        if stop == len(windows):
            return None
        end = int(windows.end[stop])
        (transition,) = self.clear(source.span(int(windows.start[stop]), end)[1], end)
        return transition._replace(window=windows[stop : stop + 1])

    def _hold_after(self, start: int, end: int) -> int:
        relapse = start - self.earliest_start < RELAPSE_WITHIN_HOLDS * self.hold_rows
        factor = HOLD_FACTOR * (2 if self.name in HELD_TWICE_AS_LONG else 1)
        return max(factor * max(end - start, MIN_WINDOW), 2 * self.hold_rows * relapse)

    def _eligible(self, windows: ScanWindows) -> ScanWindows:
        if self.alert:
            length = windows.end - windows.start
            # A few of the shorter windows are enough to show a recovery.
            shorter = (length >= MIN_WINDOW) & (length < self.hold_rows)
            sparse = (length & (length - 1) == 0) & (2 * windows.end % length == 0)
            wanted = (length == windows.length) & ((length == self.hold_rows) | shorter & sparse)
            return replace(windows[wanted & (windows.start >= self.earliest_start)], firing=True)
        if not len(windows) or windows.start.min() >= self.earliest_start:
            return windows
        return windows[windows.start >= self.earliest_start]
