"""Every use of uvicorn's private API, behind names of our own.

pyproject.toml bounds uvicorn's version, and tests/service/ exercises each through a real server.
"""

import contextlib
import fcntl
import logging
import signal
import termios
import time
from typing import Any

import uvicorn
from starlette.types import Message, Receive, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle


def starting_server() -> uvicorn.Server:
    """The server that is running this process's start-up hooks. BentoML keeps it to itself."""
    server = getattr(signal.getsignal(signal.SIGTERM), "__self__", None)
    assert isinstance(server, uvicorn.Server), "uvicorn handles SIGTERM with one of its methods"
    return server


def reconfigure(server: uvicorn.Server, *, keep_alive: float, graceful_shutdown: float) -> None:
    """Change a server that has loaded its configuration, but has accepted no connection."""
    config: Any = server.config
    config.timeout_keep_alive, config.timeout_graceful_shutdown = keep_alive, graceful_shutdown
    config.http_protocol_class, config.ws_protocol_class = HttpToolsProtocol, None
    # If this logger reaches any handler, uvicorn builds a line for each request, logged or not.
    access = logging.getLogger("uvicorn.access")
    access.handlers.clear()
    access.propagate = False


class ConnectionSweeper:
    """Closes the connections that uvicorn would keep for ever.

    Its only timer runs from an answer to the next byte. So it has none for a connection that never
    speaks, for headers that never end, or for an answer that is never read. A sweep costs a request
    nothing, as a timer for each would.
    """

    def __init__(
        self, server: uvicorn.Server, *, header_seconds: float, stall_seconds: float
    ) -> None:
        self._connections: set[Any] = server.server_state.connections
        self._limits = {
            "headers": header_seconds,
            "unread": stall_seconds,
            "idle": server.config.timeout_keep_alive,
        }
        self._waits: dict[Any, tuple[tuple[str, object], float]] = {}

    def sweep(self) -> None:
        now, before, self._waits = time.monotonic(), self._waits, {}
        for connection in list(self._connections):
            if wait := _waits_for(connection):
                last, since = before.get(connection, (None, now))
                since = since if wait == last else now
                if now - since >= self._limits[wait[0]]:
                    connection.transport.abort()
                else:
                    self._waits[connection] = wait, since


def _waits_for(connection: Any) -> tuple[str, object] | None:
    """What a connection waits for from its caller, and something that changes with progress."""
    cycle = connection.cycle
    if unsent := connection.transport.get_write_buffer_size():
        return "unread", (cycle, unsent, _in_kernel(connection.transport))
    if cycle is None:
        return "headers", None
    if not cycle.response_complete:
        return None
    # The rest of a body that was refused counts as headers do.
    is_idle = connection.scope is cycle.scope and not cycle.more_body
    return "idle" if is_idle else "headers", cycle


def _in_kernel(transport: Any) -> bytes:
    """The size of the socket's send queue, which shrinks long before the kernel takes more."""
    with contextlib.suppress(OSError, AttributeError, ValueError):
        return fcntl.ioctl(transport.get_extra_info("socket").fileno(), termios.TIOCOUTQ, bytes(4))
    return b""


def has_whole_body(receive: Receive) -> bool:
    """Whether `receive` would give all of the body without waiting."""
    cycle: Any = getattr(receive, "__self__", None)
    return type(cycle) is RequestResponseCycle and not (cycle.more_body or cycle.disconnected)


def is_disconnected(receive: Receive) -> bool:
    """Whether the caller is known to have left. ASGI can only wait for that."""
    cycle: Any = getattr(receive, "__self__", None)
    if type(cycle) is not RequestResponseCycle:
        return False
    cycle.flow.resume_reading()  # a large body pauses it, and the socket's end is then not seen
    return cycle.disconnected


class _WriteBuffer(list[bytes]):
    """Collects writes. It has all that `RequestResponseCycle.send` asks of a transport."""

    write = list.append
    closed = False

    def close(self) -> None:
        self.closed = True


async def send_in_one_write(send: Send, start: Message, body: Message) -> None:
    """Send a response's head and body together, by briefly replacing its transport.

    Uvicorn writes each as it gets it, so a small answer costs two system calls and wakes its caller
    twice. Under any other server or parser, the two are simply sent in turn.
    """
    cycle: Any = getattr(send, "__self__", None)
    if type(cycle) is not RequestResponseCycle:
        await send(start)
        await send(body)
        return
    while cycle.flow.write_paused:
        await cycle.flow.drain()
    if cycle.transport.is_closing():
        # Of pipelined requests, uvicorn tells only the last. A write by another would raise.
        cycle.disconnected = True
        return
    buffer: Any = _WriteBuffer()
    transport, cycle.transport = cycle.transport, buffer
    try:
        await send(start)  # neither waits, as the flow is not paused
        await send(body)
    finally:
        cycle.transport = transport
    if buffer:
        transport.write(b"".join(buffer))
    if buffer.closed:
        transport.close()
