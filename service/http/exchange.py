"""A request and its response, as thin as ASGI allows: these are built for every prediction."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import orjson
from pydantic import BaseModel
from starlette.types import Receive, Scope, Send

from evenhand.core.errors import BadInput, TooLarge, Unavailable
from evenhand.service.http import limits
from evenhand.service.http.errors import Header, Overloaded, Refused, Unfinished
from evenhand.service.http.joining import send_joined

JSON = b"application/json"


@dataclass(slots=True)
class Holdings:
    """The bytes of request bodies that a worker has in memory."""

    bytes: int = 0


class Request:
    __slots__ = ("_held", "_holdings", "_receive", "headers", "scope")

    def __init__(self, scope: Scope, receive: Receive, holdings: Holdings) -> None:
        self.scope = scope
        self._receive = receive
        self._holdings = holdings
        self._held = 0
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        if len(self.headers) < len(scope["headers"]):
            self.headers = _with_repeats_joined(scope["headers"])

    async def body(self, limit: int) -> bytes:
        """The whole body. One past `limit` is refused unread, or as soon as its chunks pass it."""
        if int(self.headers.get(b"content-length", 0)) > limit:
            raise _too_large(limit)
        chunks: list[bytes] = []
        message = await self._receive()
        while True:
            if message["type"] != "http.request":
                raise Unfinished("the caller left before the body was complete")
            chunks.append(chunk := message["body"])
            self._held += len(chunk)
            self._holdings.bytes += len(chunk)
            if self._held > limit:
                raise _too_large(limit)
            if self._holdings.bytes > limits.HELD_BYTES:
                raise Overloaded
            if not message.get("more_body"):
                return b"".join(chunks)
            try:
                async with asyncio.timeout(limits.STALL_SECONDS):
                    message = await self._receive()
            except TimeoutError:
                raise Unfinished(f"the body stalled for {limits.STALL_SECONDS:.0f} s") from None

    def release(self) -> None:
        self._holdings.bytes -= self._held


class Response(NamedTuple):
    body: bytes | AsyncIterator[bytes]
    content_type: bytes = JSON
    status: int = 200
    headers: Sequence[Header] = ()

    async def write(self, send: Send) -> None:
        body = self.body
        headers = [(b"content-type", self.content_type), *self.headers]
        start = {"type": "http.response.start", "status": self.status, "headers": headers}
        if isinstance(body, bytes):
            headers.append((b"content-length", b"%d" % len(body)))
            await send_joined(send, start, {"type": "http.response.body", "body": body})
            return
        await send(start)
        async for chunk in body:
            await send({"type": "http.response.body", "body": chunk, "more_body": True})
        await send({"type": "http.response.body", "body": b""})


Handler = Callable[[Request], Awaitable[Response]]


def constant(make: Callable[[], Response]) -> Handler:
    """A handler that always gives one response, made when it is first asked for."""
    response = cache(make)

    async def handler(_: Request) -> Response:
        return response()

    return handler


def as_json(model: BaseModel) -> Response:
    return Response(model.model_dump_json(by_alias=True).encode())


def error_body(error: BadInput) -> dict[str, dict[str, str]]:
    return {"error": {"code": error.code, "message": error.message}}


def refusal(error: BadInput) -> Response:
    headers = error.headers if isinstance(error, Refused) else ()
    if isinstance(error, Unavailable):
        headers = ((b"retry-after", b"1"),)
    return Response(orjson.dumps(error_body(error)), JSON, error.status, headers)


def _too_large(limit: int) -> TooLarge:
    size = f"{limit // limits.MEBIBYTE} MiB" if limit >= limits.MEBIBYTE else f"{limit} bytes"
    return TooLarge(f"the body is over this route's limit of {size}")


def _with_repeats_joined(headers: Sequence[Header]) -> dict[bytes, bytes]:
    values: dict[bytes, list[bytes]] = {}
    for name, value in headers:
        values.setdefault(name, []).append(value)
    return {name: b",".join(repeats) for name, repeats in values.items()}
