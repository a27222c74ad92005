"""The interface of a transport, which carries journals and requests from workers to the monitor."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

import orjson

from evenhand.core.errors import BadInput, Conflict, Unavailable
from evenhand.core.model_version import ModelVersion
from evenhand.monitoring.ledger.journal_reader import JournalSlice

ABSENT, EXPIRED, LOST, UNANSWERED = 0, -1, -2, -3
"""What a look-up gives in place of a model's key. One that is `ABSENT` may still arrive."""


class Producer(Protocol):
    """A worker's end of a transport."""

    keyring: list[bytes]
    """The secrets that sign ids; this worker signs with the first."""

    def call(self, request: bytes, *, seconds: float) -> bytes | None:
        """Make a remote procedure call. Returns the response, or None if none came in time."""

    def samples(self, model: ModelVersion) -> dict[str, str]:
        """The transport's own metrics, by family."""

    def close(self) -> None: ...


class RpcRequest(NamedTuple):
    """A worker's remote procedure call, and the function that sends the response."""

    body: bytes
    reply: Callable[[bytes], None]


class Consumer(Protocol):
    """The monitor's end of a transport."""

    has_backlog: bool
    """Whether the last read may have left much unread."""
    disconnected_since: float | None
    full_since: float | None
    """Since when the transport has had no room for what workers send."""

    def read(self, cursors: Mapping[str, int]) -> list[JournalSlice]:
        """Some of what follows the cursors, in each writer's own order."""

    def acknowledge(self, cursors: Mapping[str, int]) -> None:
        """Confirm that all that was read is committed, so that other copies can be deleted."""

    def publish(self, mirror: Callable[[], bytes]) -> None:
        """Offer a snapshot to workers that cannot see the monitor's state folder."""

    def next_request(self, seconds: float) -> RpcRequest | None:
        """Wait at most this long for a worker's call."""

    def close(self) -> None: ...


def read_response(response: bytes | None) -> Any:
    """The result of a remote procedure call. An error that the monitor returned is raised."""
    if response is None:
        raise Unavailable("the monitor does not answer; the server's log may say why")
    result, error = orjson.loads(response)
    if error:
        kinds = {kind.status: kind for kind in (Conflict, Unavailable)}
        raise kinds.get(error["status"], BadInput)(error["message"], code=error["code"])
    return result


class OtherLedger(BadInput):
    """A second ledger on one stream would get some predictions, and other predictions' labels."""
