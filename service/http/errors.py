"""Refusals that only HTTP has. Each carries its status, its code and any header that it needs."""

from collections.abc import Sequence

from evenhand.core.errors import BadInput, Unavailable

Header = tuple[bytes, bytes]


class Refused(BadInput):
    headers: Sequence[Header] = ()


class TokenNeeded(Refused):
    status = 401
    code = "token_needed"
    headers = ((b"www-authenticate", b"Bearer"),)


class Forbidden(Refused):
    status = 403
    code = "forbidden"


class NotFound(Refused):
    status = 404
    code = "not_found"


class WrongMethod(Refused):
    status = 405
    code = "wrong_method"

    def __init__(self, path: str, method: str) -> None:
        super().__init__(f"{path} takes {method}")
        self.headers = ((b"allow", b"GET, HEAD" if method == "GET" else method.encode()),)


class Unfinished(Refused):
    status = 408
    code = "unfinished"
    headers = ((b"connection", b"close"),)


class Overloaded(Unavailable):
    code = "overloaded"

    def __init__(self) -> None:
        super().__init__("the server has more work than it can answer promptly; try again")
