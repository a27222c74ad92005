"""Access control: which callers may use which routes.

No caller is trusted for where it seems to be, since a proxy or a tunnel makes anyone look local.
"""

import hmac
from enum import IntEnum
from urllib.parse import urlsplit

import psutil
from pydantic import SecretStr

from evenhand.core.local_tokens import is_loopback, publish_token, stored_tokens
from evenhand.core.settings import Settings
from evenhand.service.http.errors import Forbidden, Unauthorized
from evenhand.service.http.messages import Request


class Permission(IntEnum):
    """What a caller may do. Each level includes those below it."""

    NONE = 0
    READ = 1
    WRITE = 2


class AccessControl:
    """Checks a request's token and origin against the permission that its route requires."""

    def __init__(self, settings: Settings) -> None:
        """Call it once this process listens. Without a `token`, it uses the state folder's."""
        listeners = _listeners()
        self._loopback = bool(listeners) and all(is_loopback(host) for host, _ in listeners)
        token, read_token = _text(settings.token), _text(settings.read_token)
        self._where = "EVENHAND_TOKEN" if token else "token (the file `token` in its state folder)"
        if not token:
            token, stored_read_token = stored_tokens(settings.state)
            read_token = read_token or stored_read_token
            for host, port in listeners:
                if is_loopback(host) or host in ("0.0.0.0", "::"):
                    publish_token(settings.state, host, port)
        self._tokens = [
            (text.encode(), name, permission)
            for text, name, permission in (
                (token, "token", Permission.WRITE),
                (_text(settings.previous_token), "previous_token", Permission.WRITE),
                (read_token, "read_token", Permission.READ),
                (_text(settings.previous_read_token), "previous_read_token", Permission.READ),
            )
            if text
        ]

    def check(self, request: Request, permission: Permission) -> None:
        """Raise unless the caller has this permission."""
        if b"origin" in request.headers and request.scope["method"] == "POST":
            self._check_origin(request)
        if not permission:
            return
        granted = self.granted(request)
        if granted >= permission:
            return
        if granted:
            raise Forbidden(f"the read token cannot change anything: send the {self._where}")
        names = self._where + " or its read token" * (permission is Permission.READ)
        raise Unauthorized(f"send the server's {names} as `Authorization: Bearer …`")

    def granted(self, request: Request) -> Permission:
        return self.identify(request)[1]

    def identify(self, request: Request) -> tuple[str, Permission]:
        """The name of the setting whose token the request has, and what that permits."""
        scheme, _, offered = request.headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() == b"bearer":
            for token, name, permission in self._tokens:
                if hmac.compare_digest(offered.strip(), token):
                    return name, permission
        return "none", Permission.NONE

    def _check_origin(self, request: Request) -> None:
        """Refuse cross-site request forgery.

        Browsers let any page POST anywhere, and even a prediction writes to the ledger.
        """
        headers = request.headers
        host = headers.get(b"host", b"")
        if site := headers.get(b"sec-fetch-site"):
            foreign = site not in (b"same-origin", b"none")
        else:
            foreign = headers[b"origin"].partition(b"://")[2] != host
        # DNS rebinding: a page whose name was made to resolve to 127.0.0.1 looks same-origin.
        rebound = self._loopback and not _names_loopback(host)
        if (foreign or rebound) and not self.granted(request):
            raise Forbidden("a web page on another origin needs a token", code="cross_origin")


def _listeners() -> list[tuple[str, int]]:
    """Where this process listens. BentoML hands a worker its socket, but not the address."""
    sockets = psutil.Process().net_connections("tcp")
    return [each.laddr for each in sockets if each.status == psutil.CONN_LISTEN and each.laddr]


def _text(token: SecretStr | None) -> str:
    return token.get_secret_value().strip() if token else ""


def _names_loopback(host: bytes) -> bool:
    try:
        return is_loopback(urlsplit("//" + host.decode("ascii")).hostname or "")
    except ValueError:
        return False
