"""The private API of uvicorn that lets a response leave in one write, through its real protocol."""

import asyncio
from unittest.mock import Mock

import pytest
import uvicorn
from uvicorn.server import ServerState

from evenhand.service.http.messages import Response


async def answer(headers):
    """The transport, after the protocol that uvicorn would choose has answered one request."""

    async def app(scope, receive, send):
        await Response(b"{}", headers=headers).write(send, b"1")

    config = uvicorn.Config(app, lifespan="off", log_config=None)
    config.load()
    protocol = config.http_protocol_class(config, state := ServerState(), {})
    transport = Mock(spec=asyncio.Transport)
    transport.get_extra_info.return_value = None
    transport.is_closing.return_value = False
    protocol.connection_made(transport)
    protocol.data_received(b"GET / HTTP/1.1\r\nHost: x\r\n\r\n")
    await asyncio.gather(*state.tasks)
    return transport


@pytest.mark.parametrize("headers", [(), ((b"connection", b"close"),)], ids=["kept", "closed"])
def test_a_head_and_its_body_are_one_write(headers):
    transport = asyncio.run(answer(headers))
    (write,) = transport.write.call_args_list
    assert write.args[0].startswith(b"HTTP/1.1 200")
    assert write.args[0].endswith(b"\r\n\r\n{}")
    assert transport.close.called == bool(headers)
