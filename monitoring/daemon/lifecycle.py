"""When a model version was in use, and whether another has taken its place."""

from dataclasses import dataclass, field

TRAFFIC_SECONDS = 60.0
SERVER_SECONDS = 10.0
MAX_COLLAPSES = 100


@dataclass(slots=True)
class Lifecycle:
    """Times are those at which workers wrote their frames, unless said otherwise."""

    announced: float
    borrowed: bool
    """Its own reference is another version's."""
    era: float
    """When its statistics last began anew."""
    last_prediction: float = 0.0
    last_row_time: float = 0.0
    """The latest time that a row gave for itself; events may be sent long afterwards."""
    last_served: float = 0.0
    servers: dict[str, float] = field(default_factory=dict)
    """The latest heartbeat of each."""
    input_ids: bool = False
    foreign_ids: bool = False
    collapses: list[list[float]] = field(default_factory=list)
    """From when to when `PredictionCollapse` was on, by the rows' own times."""

    @property
    def last_used(self) -> float:
        return max(self.announced, self.last_prediction)

    @property
    def last_heard(self) -> float:
        return max(self.last_used, *self.servers.values(), 0)

    def hear(self, server: str, serving: bool, *, time: float) -> None:
        heard = self.servers | {server: max(time, self.servers.get(server, 0))}
        self.servers = {name: at for name, at in heard.items() if at > time - SERVER_SECONDS}
        if serving:
            self.last_served = max(self.last_served, time)

    def note_collapse(self, start: float) -> None:
        if self.collapses and start <= self.collapses[-1][1]:
            start = min(start, self.collapses.pop()[0])
        self.collapses = [*self.collapses, [start, self.last_row_time]][-MAX_COLLAPSES:]

    def gave_way_to(self, other: Lifecycle, *, same_name: bool) -> bool:
        """Silence alone replaces nothing, so a lone version that stops keeps its alerts."""
        if self.last_served and other.last_served > self.last_heard + SERVER_SECONDS:
            return True
        return same_name and other.last_prediction > self.last_used + TRAFFIC_SECONDS
