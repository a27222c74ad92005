"""HTTP requests and responses, kept as thin as ASGI allows: every prediction builds them."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from functools import cache
from typing import NamedTuple

import orjson
from pydantic import BaseModel
from starlette.types import Receive, Scope, Send

from evenhand.core.errors import BadInput, TooLarge, Unavailable
from evenhand.service.http import limits
from evenhand.service.http.errors import Header, HttpError, Overloaded, RequestTimeout
from evenhand.service.http.uvicorn_internals import send_in_one_write

JSON = b"application/json"


class BodyBudget:
    """Bounds the bytes of request bodies that one worker holds in memory at a time."""

    __slots__ = ("_reserved",)

    def __init__(self) -> None:
        self._reserved = 0

    def reserve(self, size: int) -> None:
        if self._reserved + size > limits.MAX_BUFFERED_BYTES:
            raise Overloaded
        self._reserved += size

    def release(self, size: int) -> None:
        self._reserved -= size


class Request:
    """An HTTP request whose body has not been read yet."""

    __slots__ = ("_body_budget", "_body_bytes", "_receive", "headers", "scope")

    def __init__(self, scope: Scope, receive: Receive, body_budget: BodyBudget) -> None:
        self.scope = scope
        self._receive = receive
        self._body_budget = body_budget
        self._body_bytes = 0
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        if len(self.headers) < len(scope["headers"]):
            self.headers = _with_repeats_joined(scope["headers"])

    async def read_body(self, limit: int) -> bytes:
        """The whole body. One past `limit` is refused unread, or as soon as its chunks pass it."""
        if int(self.headers.get(b"content-length", 0)) > limit:
            raise _too_large(limit)
        chunks: list[bytes] = []
        message = await self._receive()
        while True:
            if message["type"] != "http.request":
                raise RequestTimeout("the caller left before the body was complete")
            chunks.append(chunk := message["body"])
            if self._body_bytes + len(chunk) > limit:
                raise _too_large(limit)
            self._body_budget.reserve(len(chunk))
            self._body_bytes += len(chunk)
            if not message.get("more_body"):
                return b"".join(chunks)
            try:
                async with asyncio.timeout(limits.MAX_STALL_SECONDS):
                    message = await self._receive()
            except TimeoutError:
                raise RequestTimeout(
                    f"the body stalled for {limits.MAX_STALL_SECONDS:.0f} s"
                ) from None

    def release(self) -> None:
        """Return the body's bytes to the worker's budget. Call it once, when the handler ends."""
        self._body_budget.release(self._body_bytes)


class Response(NamedTuple):
    """An HTTP response, with its body whole or as a stream."""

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
            await send_in_one_write(send, start, {"type": "http.response.body", "body": body})
            return
        await send(start)
        async for chunk in body:
            await send({"type": "http.response.body", "body": chunk, "more_body": True})
        await send({"type": "http.response.body", "body": b""})


type Handler = Callable[[Request], Awaitable[Response]]


def cached_handler(make: Callable[[], Response]) -> Handler:
    """A handler that always gives one response, made when it is first asked for."""
    response = cache(make)

    async def handler(_: Request) -> Response:
        return response()

    return handler


def json_response(model: BaseModel) -> Response:
    return Response(model.model_dump_json(by_alias=True).encode())


def error_body(error: BadInput) -> dict[str, dict[str, str]]:
    return {"error": {"code": error.code, "message": error.message}}


def error_response(error: BadInput) -> Response:
    headers = error.headers if isinstance(error, HttpError) else ()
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
