"""One request, what its outcome means, and whether to send it again. There is no I/O here."""

import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import httpx
from pydantic import ValidationError

from evenhand.client.answers import Failure

Outcome = httpx.Response | httpx.RequestError

NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
NOT_PROCESSED = (408, 429, 503)
"""The server says that it did nothing."""
GATEWAY_ERRORS = (502, 504)
FIRST_BACKOFF, MAX_BACKOFF = 0.25, 10.0


class ClientError(Exception):
    """A call failed. `status` is the HTTP status, or None if no answer came."""

    def __init__(self, message: str, code: str = "", status: int | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.code = code
        self.status = status


@dataclass(frozen=True, slots=True)
class Call[Result]:
    """A request to one route, with how to parse its answer."""

    path: str
    parse: Callable[[bytes], Result]
    body: bytes | None = None
    """None makes it a GET."""
    headers: Mapping[str, str] = field(default_factory=dict)
    idempotent: bool = True
    """Whether it is harmless for the server to get it twice."""
    hint: str = ""
    """Added to the message of a 400."""

    def request(self, http: httpx.Client | httpx.AsyncClient) -> httpx.Request:
        method = "GET" if self.body is None else "POST"
        return http.build_request(method, self.path, content=self.body, headers=self.headers)

    def backoff(self, outcome: Outcome, attempt: int) -> float | None:
        """Seconds to wait before sending it again; None if that is useless or unsafe."""
        if isinstance(outcome, httpx.Response):
            again = outcome.status_code in NOT_PROCESSED or (
                self.idempotent and outcome.status_code in GATEWAY_ERRORS
            )
            asked = outcome.headers.get("retry-after", "")
        else:
            again, asked = self.idempotent or isinstance(outcome, NEVER_SENT), ""
        least = float(asked) if asked.isdecimal() else 0
        if not again or least > MAX_BACKOFF:
            return None
        return least + min(FIRST_BACKOFF * 2 ** min(attempt, 8), MAX_BACKOFF) * random.random()

    def result(self, outcome: Outcome) -> Result:
        url = outcome.request.url.copy_with(userinfo=b"")
        if not isinstance(outcome, httpx.Response):
            cause = str(outcome) or type(outcome).__name__
            if isinstance(outcome, NEVER_SENT):
                raise ClientError(f"cannot reach {url}: {cause}", "unreachable") from outcome
            raise ClientError(f"no answer from {url}: {cause}", "no_answer") from outcome
        status = outcome.status_code
        try:
            if outcome.is_success:
                return self.parse(outcome.content)
            error = Failure.model_validate_json(outcome.content).error
        except ValidationError as invalid:
            message = f"{url} answered {status} {outcome.reason_phrase}, but not as Evenhand does"
            raise ClientError(message, "bad_answer", status) from invalid
        raise ClientError(error.message + self.hint * (status == 400), error.code, status)
