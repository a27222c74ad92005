"""The time by which records expire, which a wrong clock cannot hurry."""

import logging
import time
from collections.abc import Mapping
from typing import Literal

logger = logging.getLogger("evenhand")

PERIOD_SECONDS = 86_400.0
"""The wall clock is believed once it has kept a new setting for a whole period of running."""
STEP_SECONDS = 300.0
"""A smaller step of the wall clock is no jump."""
_STATE = ("running", "offset", "lowest", "highest", "period_start", "wall")


class RetentionClock:
    """The monitor's running time plus an offset, which follows the wall clock's only slowly.

    Deleting a record late does no harm, and deleting it early cannot be undone. A stop of the
    monitor looks like a jump, so it too delays expiry, by one or two periods at most.
    """

    def __init__(self, marks: Mapping[str, float], *, last_used: float | None = None) -> None:
        """`last_used` is where the clock starts in a ledger that has no `marks` of it."""
        now = last_used or time.time()
        fresh = dict(zip(_STATE, (0.0, now, now, now, 0.0, now), strict=True))
        saved = [marks.get(f"clock.{name}", fresh[name]) for name in _STATE]
        self._running, self._offset, self._lowest, self._highest, self._period_start, self._wall = (
            saved
        )
        self._ticked = time.monotonic()

    def marks(self) -> dict[str, float]:
        return {f"clock.{name}": getattr(self, f"_{name}") for name in _STATE}

    @property
    def now(self) -> float:
        return self._running + self._offset

    def at_most(self, wall: float) -> float:
        """This wall time, unless less time can have passed."""
        return min(wall, self.now + STEP_SECONDS)

    def tick(self, wall: float) -> Literal["ahead", "back"] | None:
        """Say if the wall clock has just jumped ahead, or has come back from being ahead."""
        elapsed = -self._ticked + (ticked := time.monotonic())
        step = wall - self._wall - elapsed
        self._running, self._ticked, self._wall = self._running + elapsed, ticked, wall
        offset, believed = wall - self._running, self._offset
        self._lowest, self._highest = min(self._lowest, offset), max(self._highest, offset)
        if self._running - self._period_start >= PERIOD_SECONDS:
            self._offset = min(max(believed, self._lowest), self._highest)
            self._lowest, self._highest, self._period_start = offset, offset, self._running
        came_back = step < -STEP_SECONDS and offset > believed - STEP_SECONDS
        if came_back or self._offset < believed - STEP_SECONDS:
            logger.warning("The clock was ahead, so times in the future are taken to be now")
            return "back"
        return "ahead" if step > STEP_SECONDS else None
