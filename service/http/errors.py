"""The errors that only HTTP has. Each carries its status, its code and any header that it needs."""

from collections.abc import Sequence

from evenhand.core.errors import BadInput, TooLarge, Unavailable

type Header = tuple[bytes, bytes]


class HttpError(BadInput):
    """An error whose response may need headers of its own."""

    headers: Sequence[Header] = ()


class Unauthorized(HttpError):
    """The route needs a token, and the request has no valid one."""

    status = 401
    code = "token_needed"
    headers = ((b"www-authenticate", b"Bearer"),)


class Forbidden(HttpError):
    """The caller may not use this route, even with any token that it sent."""

    status = 403
    code = "forbidden"


class NotFound(HttpError):
    """There is no route at this path."""

    status = 404
    code = "not_found"


class MethodNotAllowed(HttpError):
    """The route takes another HTTP method."""

    status = 405
    code = "wrong_method"

    def __init__(self, path: str, method: str) -> None:
        super().__init__(f"{path} takes {method}")
        self.headers = ((b"allow", b"GET, HEAD" if method == "GET" else method.encode()),)


class RequestTimeout(HttpError):
    """The body stalled or trickled, or the caller left before it was complete."""

    status = 408
    code = "unfinished"
    headers = ((b"connection", b"close"),)


class CallerGone(HttpError):
    """The caller left before its answer was ready. Only the metrics and the log see this."""

    status = 499
    code = "caller_gone"

    def __init__(self) -> None:
        super().__init__("the caller left before its answer was ready")


class BatchFull(TooLarge):
    """An item is refused for what came before it in its batch, and may itself be sound."""


class Overloaded(Unavailable):
    """The worker is shedding load."""

    code = "overloaded"

    def __init__(self) -> None:
        super().__init__("the server has more work than it can answer promptly; try again")
