"""The one use of uvicorn's private API: sending a response's head and body in one write.

Uvicorn writes each as it gets it, so a small answer costs two system calls and wakes its caller
twice. ASGI has no way to ask for one write, so this briefly replaces the transport of uvicorn's
request. docs/benchmarks.md has what that gains, and pyproject.toml bounds uvicorn's version.
"""

from typing import Any

from starlette.types import Message, Send
from uvicorn.protocols.http.httptools_impl import RequestResponseCycle


class _WriteBuffer(list[bytes]):
    """Collects writes. It has all that `RequestResponseCycle.send` asks of a transport."""

    write = list.append
    closed = False

    def close(self) -> None:
        self.closed = True


async def send_in_one_write(send: Send, start: Message, body: Message) -> None:
    """Under any other server or parser, the two are simply sent in turn."""
    cycle: Any = getattr(send, "__self__", None)
    if type(cycle) is not RequestResponseCycle or cycle.flow.write_paused:
        await send(start)
        await send(body)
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
