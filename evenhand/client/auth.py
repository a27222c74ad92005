"""Which token a client sends."""

from collections.abc import Generator

import httpx

from evenhand.core.environment import secret
from evenhand.core.local_tokens import local_token


class BearerToken(httpx.Auth):
    """Sends the given token, or else the environment's, or else that of the user's own server."""

    def __init__(self, token: str | None) -> None:
        self._given = token if token is not None else secret("token") or secret("read_token")

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response]:
        # It is looked up for each request, as the server may have started or stopped since.
        token = self._given
        if token is None:
            token = local_token(request.url.host, request.url.port or 80)
        if token:
            request.headers.encoding = "utf-8"
            request.headers["authorization"] = f"Bearer {token.strip()}"
        yield request
