"""When a model version was in use, and whether another has superseded it."""

from dataclasses import asdict, dataclass, field
from typing import Self

import numpy as np
import orjson

from evenhand.monitoring.detection.arrays import Floats
from evenhand.monitoring.detection.cadence import MAX_DELAY_SECONDS
from evenhand.monitoring.ledger.store import RETRY_SECONDS

TRAFFIC_SECONDS = 60.0
SERVER_SECONDS = 10.0
MAX_COLLAPSES = 100
SILENT_GAPS = 20
"""A version has lost its traffic after this many of its usual gaps between rows."""
SPACING_ROWS = 16
MAX_RETRIED_IDS = 256

_TIMES = (
    "announced",
    "last_prediction",
    "last_row_time",
    "last_served",
    "last_in_order",
    "history_after",
)
_STORED_NAMES = {
    "fallback_reference": "borrowed",
    "epoch": "era",
    "heartbeats": "servers",
    "has_input_ids": "input_ids",
    "has_event_ids": "foreign_ids",
}
"""The JSON keys of ledger format 1, where they differ from the fields' names."""


@dataclass(slots=True)
class Lifecycle:
    """The timestamps and flags that record how one model version has been used.

    Times are those at which workers wrote their frames, unless said otherwise.
    """

    announced: float
    fallback_reference: bool
    """Whether it was announced with another version's reference, for want of its own."""
    epoch: float
    """When its statistics were last reset. It tells which labels those statistics hold."""
    last_prediction: float = 0.0
    last_row_time: float = 0.0
    """The latest event time of a row; events may be sent long afterwards."""
    last_served: float = 0.0
    heartbeats: dict[str, float] = field(default_factory=dict)
    """The time of each server's latest heartbeat."""
    has_input_ids: bool = False
    has_event_ids: bool = False
    collapses: list[list[float]] = field(default_factory=list)
    """From when to when `PredictionCollapse` was firing, in event time."""
    last_in_order: float | None = None
    """When the latest rows that the tests could use arrived."""
    row_spacing: float = 0.0
    """The mean time between its latest rows."""
    history_after: float | None = None
    """If its newest rows were already history when they came, the event time before them."""
    retries: dict[str, list[float]] = field(default_factory=dict)
    """By input id's key, how often it has been repeated of late, and when last."""

    @classmethod
    def from_json(cls, text: bytes) -> Self:
        names = {stored: name for name, stored in _STORED_NAMES.items()}
        return cls(**{names.get(key, key): value for key, value in orjson.loads(text).items()})

    def to_json(self) -> bytes:
        return orjson.dumps({_STORED_NAMES.get(k, k): value for k, value in asdict(self).items()})

    @property
    def last_used(self) -> float:
        return max(self.announced, self.last_prediction)

    @property
    def last_seen(self) -> float:
        return max(self.last_used, *self.heartbeats.values(), 0)

    def is_superseded_by(self, other: Lifecycle, *, same_name: bool) -> bool:
        """Whether the other version has outlived this one's servers, or taken its traffic.

        Silence alone supersedes nothing, so a lone version that stops keeps its alerts.
        """
        if self.last_served and other.last_served > self.last_seen + SERVER_SECONDS:
            return True
        patience = min(max(SILENT_GAPS * self.row_spacing, TRAFFIC_SECONDS), MAX_DELAY_SECONDS)
        return same_name and other.last_prediction > self.last_used + patience

    def record_announcement(self, time: float, *, fallback_reference: bool) -> None:
        self.announced = max(self.announced, time)
        self.fallback_reference = fallback_reference

    def record_heartbeat(self, server: str, serving: bool, *, time: float) -> None:
        latest = self.heartbeats | {server: max(time, self.heartbeats.get(server, 0))}
        self.heartbeats = {name: at for name, at in latest.items() if at > time - SERVER_SECONDS}
        if serving:
            self.last_served = max(self.last_served, time)

    def record_arrival(self, time: float) -> None:
        self.last_prediction = max(self.last_prediction, time)

    def record_rows(self, times: Floats, *, history: bool, arrived: float) -> None:
        """Note new rows' ascending times. With `history`, they were old on arrival."""
        recent = np.append(self.last_row_time or times[0], times)[-SPACING_ROWS - 1 :]
        weight = (len(recent) - 1) / SPACING_ROWS if self.row_spacing else 1
        spacing = max(recent[-1] - recent[0], 0) / (len(recent) - 1)
        self.row_spacing += weight * (float(spacing) - self.row_spacing)
        if not history or self.history_after is None:
            self.history_after = self.last_row_time if history else None
        self.last_row_time = max(self.last_row_time, float(times[-1]))
        self.last_in_order = max(self.last_in_order or 0, arrived)

    def count_retry(self, key: int, time: float) -> int:
        """How many times in a row this input id has now been repeated."""
        count, last = self.retries.pop(str(key), (0, time))
        count = 1 + count * (abs(time - last) <= RETRY_SECONDS)
        self.retries[str(key)] = [count, time]
        if len(self.retries) > MAX_RETRIED_IDS:
            del self.retries[next(iter(self.retries))]
        return int(count)

    def record_input_ids(self) -> None:
        self.has_input_ids = True

    def record_event_ids(self) -> None:
        self.has_event_ids = True

    def record_collapse(self, start: float) -> None:
        """Note that `PredictionCollapse` has been firing from `start` to the latest row."""
        if self.collapses and start <= self.collapses[-1][1]:
            start = min(start, self.collapses.pop()[0])
        self.collapses = [*self.collapses, [start, self.last_row_time]][-MAX_COLLAPSES:]

    def start_epoch(self, time: float) -> None:
        self.epoch = time

    def rewind(self, now: float) -> None:
        """Set every time that is in the future to `now`. The epoch is only a name, and stays."""
        for name in _TIMES:
            if (getattr(self, name) or 0) > now:
                setattr(self, name, now)
        self.heartbeats = {server: min(at, now) for server, at in self.heartbeats.items()}
        self.collapses = [[min(at, now) for at in span] for span in self.collapses]
        self.row_spacing = 0.0
