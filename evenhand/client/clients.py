"""The blocking and the asynchronous client, which differ only in how they wait."""

import asyncio
import functools
import itertools
import os
import ssl
import time
from collections.abc import Callable, Coroutine
from typing import Any, Self, overload

import httpx

from evenhand.client import calls
from evenhand.client.auth import BearerToken
from evenhand.client.exchange import Call, ClientError, Outcome

DEFAULT_URL = "http://127.0.0.1:3000"
LIMITS = httpx.Limits(max_connections=64, max_keepalive_connections=64, keepalive_expiry=50)
"""A connection reused just as it is closed loses its request. A server closes one that idles for
75 s, and common load balancers do after 60 s."""
NO_PROXY = ("all://localhost", "all://127.0.0.1", "all://[::1]")
"""A proxy of the environment must not see the token that a local server has made."""


class RouteMethod[**Arguments, Result]:
    """Makes a function of `calls` a method, which is a coroutine on the asynchronous client."""

    def __init__(self, build: Callable[Arguments, Call[Result]]) -> None:
        self._build = build

    @overload
    def __get__(self, client: Client, owner: type) -> Callable[Arguments, Result]: ...
    @overload
    def __get__(
        self, client: AsyncClient, owner: type
    ) -> Callable[Arguments, Coroutine[Any, Any, Result]]: ...
    def __get__(self, client: Any, owner: type) -> Any:
        @functools.wraps(self._build)
        def method(*positional: Any, **named: Any) -> Any:
            return client._send(self._build(*positional, **named))

        return method


class _Routes[Http: (httpx.Client, httpx.AsyncClient)]:
    _connect: type[Http]

    def __init__(
        self,
        url: str | None = None,
        *,
        token: str | None = None,
        timeout: float = 30.0,
        retries: int = 3,
        verify: ssl.SSLContext | bool = True,
    ) -> None:
        """`url` defaults to `EVENHAND_URL`, and `token` to `EVENHAND_TOKEN` or the read token.

        Without either, a server that this user runs on this machine gets its stored token.

        `timeout` bounds each wait: to connect, to send and for the answer's next bytes. A request
        is sent up to `retries` more times, and only where it cannot then count twice.
        """
        url = url or os.environ.get("EVENHAND_URL") or DEFAULT_URL
        self._retries = retries
        self._http: Http = self._connect(
            base_url=_checked(url),
            auth=BearerToken(token),
            mounts=dict.fromkeys(NO_PROXY),
            timeout=timeout,
            limits=LIMITS,
            verify=verify,
        )

    predict = RouteMethod(calls.predict)
    predict_batch = RouteMethod(calls.predict_batch)
    predict_faces = RouteMethod(calls.predict_faces)
    feedback = RouteMethod(calls.feedback)
    feedback_batch = RouteMethod(calls.feedback_batch)
    export_feedback = RouteMethod(calls.export_feedback)
    events = RouteMethod(calls.events)
    status = RouteMethod(calls.status)
    metrics = RouteMethod(calls.metrics)
    model = RouteMethod(calls.model)
    reference = RouteMethod(calls.reference)
    adopt_reference = RouteMethod(calls.adopt_reference)
    revert_reference = RouteMethod(calls.revert_reference)

    def _backoff(self, call: Call[Any], outcome: Outcome, attempt: int) -> float | None:
        return call.backoff(outcome, attempt) if attempt < self._retries else None


class Client(_Routes[httpx.Client]):
    """Talks to `evenhand serve` or `evenhand monitor`. Threads may share one.

    >>> with Client("http://127.0.0.1:3000") as client:
    ...     answer = client.predict(Path("face.jpg"), groups={"site": "lobby"})
    ...     client.feedback(answer.id, "happy")
    """

    _connect = httpx.Client

    def _send[Result](self, call: Call[Result]) -> Result:
        for attempt in itertools.count():
            try:
                outcome: Outcome = self._http.send(call.request(self._http))
            except httpx.RequestError as error:
                outcome = error
            if (pause := self._backoff(call, outcome, attempt)) is None:
                break
            time.sleep(pause)
        return call.result(outcome)

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_Routes[httpx.AsyncClient]):
    """`Client` for asyncio: the same methods, awaited."""

    _connect = httpx.AsyncClient

    async def _send[Result](self, call: Call[Result]) -> Result:
        for attempt in itertools.count():
            try:
                outcome: Outcome = await self._http.send(call.request(self._http))
            except httpx.RequestError as error:
                outcome = error
            if (pause := self._backoff(call, outcome, attempt)) is None:
                break
            await asyncio.sleep(pause)
        return call.result(outcome)

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


def _checked(url: str) -> httpx.URL:
    try:
        parsed = httpx.URL(url)
    except httpx.InvalidURL:
        parsed = httpx.URL()
    if parsed.scheme not in ("http", "https") or not parsed.host:
        raise ClientError(f"the server's address must look like {DEFAULT_URL}", "bad_url")
    return parsed
