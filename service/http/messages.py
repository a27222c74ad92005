"""HTTP requests and responses, kept as thin as ASGI allows: every prediction builds them."""

import asyncio
import io
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import cache
from typing import NamedTuple

import orjson
from pydantic import BaseModel
from starlette.types import Receive, Scope, Send

from evenhand.core.errors import BadInput, TooLarge, Unavailable
from evenhand.service.http import limits
from evenhand.service.http.body_budget import BodyBudget
from evenhand.service.http.errors import CallerGone, Header, HttpError, Overloaded, RequestTimeout
from evenhand.service.http.uvicorn_internals import (
    has_whole_body,
    is_disconnected,
    send_in_one_write,
)

JSON = b"application/json"
MIN_BYTES_PER_SECOND = 1024
"""A body has stalled if it averages less than this for `stall_seconds`."""
PROMPT_BYTES_PER_SECOND = limits.MEBIBYTE
WINDOW_SECONDS = 0.25
"""A body lingers after two windows in a row in which it came more slowly than that."""
DISCARD_SECONDS = 2.0
BUDGET_WAIT_SECONDS = 3.0
"""Long enough for trickling bodies to be found out, and to give their memory up."""


class Request:
    """An HTTP request whose body has not been read yet."""

    __slots__ = (
        "_budget",
        "_lingering",
        "_receive",
        "_reserved",
        "decoded_bytes",
        "headers",
        "scope",
    )

    def __init__(self, scope: Scope, receive: Receive, budget: BodyBudget) -> None:
        self.scope = scope
        self._receive = receive
        self._budget = budget
        self._reserved = self._lingering = 0
        self.decoded_bytes = 0
        """The memory that its costly inputs have taken to decode, summed."""
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        if len(self.headers) < len(scope["headers"]):
            self.headers = _with_repeats_joined(scope["headers"])

    async def read_body(self, limit: int) -> bytes:
        """The whole body. One past `limit` is refused unread, or as soon as its chunks pass it."""
        declared = int(self.headers.get(b"content-length", 0))
        if declared > limit:
            raise _too_large(limit)
        if has_whole_body(self._receive):  # as most have, and a timer would slow them
            body: bytes = (await self._receive()).get("body", b"")
            if len(body) > limit:
                raise _too_large(limit)
            return body
        return await self._read_chunks(limit)

    async def discard_body(self) -> None:
        """Before a refusal, read out a body whose connection will close, as nginx's do.

        Closing with data unread resets the connection, and the proxy then answers 502.
        """
        headers = self.headers
        closes = self.scope["http_version"] == "1.0" or headers.get(b"connection") == b"close"
        if closes and b"expect" not in headers:
            with suppress(TimeoutError):
                async with asyncio.timeout(DISCARD_SECONDS):
                    while not has_whole_body(self._receive):
                        if not (await self._receive()).get("more_body"):
                            break

    def linger(self) -> None:
        """Count the body among those that stay for long. Call it again for as long as it stays.

        One that finds no place among them raises `Overloaded` once memory is short.
        """
        if more := self._reserved - self._lingering:
            if self._budget.reserve_lingering(more, of_body=self._reserved):
                self._lingering = self._reserved
            elif self._budget.is_short(of_body=self._reserved):
                raise Overloaded

    @asynccontextmanager
    async def while_connected(self) -> AsyncIterator[None]:
        """Cancels its block and raises `CallerGone` if the caller leaves. Read the body first."""

        async def watch() -> None:
            while (await self._receive())["type"] != "http.disconnect":
                pass
            deadline.reschedule(0)

        try:
            async with asyncio.timeout(None) as deadline:
                watcher = asyncio.create_task(watch())
                try:
                    yield
                finally:
                    watcher.cancel()
        except TimeoutError:
            if deadline.expired():
                raise CallerGone from None
            raise

    def is_abandoned(self) -> bool:
        """Whether the caller is known to have left."""
        return is_disconnected(self._receive)

    def release(self) -> None:
        """Return the body's bytes to the budget. Call it once, when the handler ends."""
        if self._reserved:
            self._budget.release(self._reserved, lingering=self._lingering)

    async def _read_chunks(self, limit: int) -> bytes:
        body, stall_seconds = io.BytesIO(), self._budget.stall_seconds
        window = progress = time.monotonic(), 0  # each is a time, and the body's size at that time
        was_slow = False
        try:
            while True:
                try:
                    async with asyncio.timeout(WINDOW_SECONDS):
                        message = await self._receive()
                except TimeoutError:
                    message = {"type": "http.request", "body": b"", "more_body": True}
                if message["type"] != "http.request":
                    raise RequestTimeout("the caller left before the body was complete")
                chunk, now = message["body"], time.monotonic()
                if (size := self._reserved + len(chunk)) > limit:
                    raise _too_large(limit)
                if not (self._reserved or message.get("more_body")):
                    return bytes(chunk)
                if chunk and not self._budget.reserve(len(chunk), of_body=size):
                    await self._wait_for_budget(len(chunk), of_body=size)
                    window = progress = (now := time.monotonic()), size  # not the caller's delay
                self._reserved = size
                body.write(chunk)
                if not message.get("more_body"):
                    return body.getvalue()
                if size - progress[1] >= MIN_BYTES_PER_SECOND * stall_seconds:
                    progress = now, size
                elif now - progress[0] >= stall_seconds:
                    raise RequestTimeout(f"the body stalled for {stall_seconds:g} s")
                if (elapsed := now - window[0]) > 0.9 * WINDOW_SECONDS:  # a timer can be early
                    is_slow = size - window[1] < PROMPT_BYTES_PER_SECOND * elapsed
                    if is_slow and was_slow:
                        self.linger()
                    window, was_slow = (now, size), is_slow
        finally:
            body.close()  # an error's traceback may outlive the reservation

    async def _wait_for_budget(self, size: int, *, of_body: int) -> None:
        deadline = time.monotonic() + BUDGET_WAIT_SECONDS
        while not self._budget.reserve(size, of_body=of_body):
            if time.monotonic() > deadline:
                raise Overloaded
            await asyncio.sleep(0.02)


class Response(NamedTuple):
    """An HTTP response, with its body whole or as a stream."""

    body: bytes | AsyncIterator[bytes]
    content_type: bytes = JSON
    status: int = 200
    headers: Sequence[Header] = ()

    async def write(self, send: Send, request_id: bytes) -> None:
        body = self.body
        headers = [
            (b"content-type", self.content_type),
            (b"x-request-id", request_id),
            *self.headers,
        ]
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
    return TooLarge(f"the body is over this route's limit of {limits.format_bytes(limit)}")


def _with_repeats_joined(headers: Sequence[Header]) -> dict[bytes, bytes]:
    values: dict[bytes, list[bytes]] = {}
    for name, value in headers:
        values.setdefault(name, []).append(value)
    return {name: b",".join(repeats) for name, repeats in values.items()}
