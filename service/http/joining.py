"""A response's head and body in one packet.

Uvicorn writes each as it gets it, so a small answer costs two system calls and wakes its caller
twice. ASGI has no way to ask for one, so this stands in for the transport of uvicorn's request.
"""

from typing import Any

from starlette.types import Message, Send
from uvicorn.protocols.http.httptools_impl import RequestResponseCycle


class _Held(list[bytes]):
    """All that `RequestResponseCycle.send` asks of a transport."""

    write = list.append
    closed = False

    def close(self) -> None:
        self.closed = True


async def send_joined(send: Send, start: Message, body: Message) -> None:
    """Under any other server or parser, the two are simply sent in turn."""
    cycle: Any = getattr(send, "__self__", None)
    if type(cycle) is not RequestResponseCycle or cycle.flow.write_paused:
        await send(start)
        await send(body)
        return
    held: Any = _Held()
    transport, cycle.transport = cycle.transport, held
    try:
        await send(start)  # neither waits, as the flow is not paused
        await send(body)
    finally:
        cycle.transport = transport
    if held:
        transport.write(b"".join(held))
    if held.closed:
        transport.close()
