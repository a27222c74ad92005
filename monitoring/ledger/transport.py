"""The two ends of the way from workers' journals to the monitor."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

from evenhand.core.model_version import ModelVersion
from evenhand.monitoring.ledger.tail import Excerpt

ABSENT, EXPIRED = 0, -1
"""What a look-up gives in place of a model's key."""


class Link(Protocol):
    """A worker's end."""

    ring: list[bytes]
    """The secrets that sign ids; this worker signs with the first."""

    def ask(self, question: bytes, *, seconds: float) -> bytes | None:
        """The monitor's answer, or None if none came in time."""

    def samples(self, model: ModelVersion) -> dict[str, str]:
        """The link's own metrics, by family."""

    def close(self) -> None: ...


class Question(NamedTuple):
    body: bytes
    reply: Callable[[bytes], None]


class Source(Protocol):
    """The monitor's end."""

    on_duty: bool
    """False while another monitor holds the same source."""
    behind: bool
    """The last read may have left much unread."""
    cut_off_since: float | None

    def read(self, cursors: Mapping[str, int]) -> list[Excerpt]:
        """Some of what follows the cursors, in each writer's own order."""

    def acknowledge(self, cursors: Mapping[str, int]) -> None:
        """All that was read is now on disk in the ledger, so other copies can go."""

    def publish(self, mirror: Callable[[], bytes]) -> None:
        """Offer a snapshot to workers that cannot see the monitor's state folder."""

    def wait(self, seconds: float) -> Question | None: ...

    def close(self) -> None: ...
