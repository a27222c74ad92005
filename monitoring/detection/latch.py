"""Turns a test's verdicts into an alert that goes on once, stays on, and goes off."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import NamedTuple, Protocol

import numpy as np

from evenhand.core.schemas.alerts import SEVERITIES, Alert, AlertCause, AlertName
from evenhand.monitoring.detection.looks import Floats, Looks, Schedule

MIN_WINDOW = 32
HOLD_FACTOR = 3
LONGER_HOLDS = ("ModelDegraded", "ClassMixDrift")
"""Held twice as long: they page nobody, and their rows come quickly."""
RELAPSE_WITHIN = 8
"""Holds. An alert that is back so soon is held for twice as long."""
YEAR_3000 = 3.25e10


class Finding(NamedTuple):
    sentence: str
    cause: AlertCause
    class_: str | None = None


class Signal(NamedTuple):
    strength: Floats
    """For each look; 1 or more says yes."""
    explain: Callable[[int], Finding]


class Stamp(NamedTuple):
    row: int
    time: float
    """NaN where rows have none."""

    def __str__(self) -> str:
        if not 0 <= self.time < YEAR_3000:
            return f"row {self.row:,}"
        return f"{datetime.fromtimestamp(self.time, UTC):%Y-%m-%d %H:%M:%S} UTC"


class Stamped(Protocol):
    def span(self, start: int, end: int) -> tuple[Stamp, Stamp]:
        """When a window began, and when the monitor had all of it."""


@dataclass(slots=True)
class Latch:
    """On at the first look that passes the bar. From then a window several times as long is asked,
    at a much lower bar, whether the cause is still there; so a fault that was only just seen does
    not flap, and a gross one clears quickly. Afterwards the test starts afresh.
    """

    name: AlertName
    attribute: str | None = None
    group: str | None = None
    alert: Alert | None = None
    since: str = ""
    hold: int = 0
    floor: int = 0
    """Windows that start before this are not heard."""

    def follow(
        self, looks: Looks, test: Callable[[Looks], Signal], schedule: Schedule, stream: Stamped
    ) -> Iterator[tuple[int, int]]:
        """Run through the looks, stopping at each change to give its window's start and end."""
        while len(heard := self._heard(looks)):
            strength, explain = test(heard)
            turning = np.flatnonzero((strength >= 1) != heard.holding)
            if not len(turning):
                if self.alert:
                    self._say(explain(len(heard) - 1), self.alert.row, self.alert.time)
                return
            end = int(heard.end[turning[0]])
            look = int(np.where(heard.end == end, strength, -1).argmax())
            start = int(heard.start[look])
            if self.alert:
                self.release(end)
            else:
                relapse = start - self.floor < RELAPSE_WITHIN * self.hold
                factor = HOLD_FACTOR * (1 + (self.name in LONGER_HOLDS))
                hold = factor * max(end - start, MIN_WINDOW)
                self.hold = schedule.at_least(max(hold, 2 * self.hold * relapse))
                began, now = stream.span(start, end)
                self.floor, self.since = start, str(began)
                self._say(explain(look), now.row, now.time if np.isfinite(now.time) else None)
            yield start, end
            looks = looks[looks.end > end]

    def release(self, position: int) -> None:
        self.alert, self.floor = None, position

    def _heard(self, looks: Looks) -> Looks:
        if self.alert:
            whole = (looks.end - looks.start == self.hold) & (looks.start >= self.floor)
            return replace(looks[whole], holding=True)
        if not len(looks) or looks.start.min() >= self.floor:
            return looks
        return looks[looks.start >= self.floor]

    def _say(self, finding: Finding, row: int, time: float | None) -> None:
        where = f" for {self.attribute}={self.group}" if self.attribute else ""
        self.alert = Alert(
            alert=self.name,
            severity=SEVERITIES[self.name],
            row=row,
            time=time,
            attribute=self.attribute,
            group=self.group,
            class_=finding.class_,
            cause=finding.cause,
            message=f"Since {self.since}{where and ','}{where}, {finding.sentence}",
        )
