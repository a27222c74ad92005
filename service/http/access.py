"""Access control: which callers may use which routes.

A server that listens only on loopback and has no token is open, but only to programs on its own
machine. It is not open to a proxy's clients, nor to web pages that a browser there shows.
"""

import hmac
import ipaddress
from enum import IntEnum
from urllib.parse import urlsplit

import psutil
from pydantic import SecretStr

from evenhand.core.settings import Settings
from evenhand.service.http.errors import Forbidden, Unauthorized
from evenhand.service.http.messages import Request

PROXY_HEADERS = frozenset(
    (b"forwarded", b"via", b"x-forwarded-for", b"x-forwarded-host", b"x-real-ip")
)


class Permission(IntEnum):
    """What a caller may do. Each level includes those below it."""

    NONE = 0
    READ = 1
    WRITE = 2


class AccessControl:
    """Checks a request's token and origin against the permission that its route requires."""

    def __init__(self, settings: Settings, *, loopback: bool) -> None:
        self._tokens = {
            permission: token.get_secret_value().strip().encode()
            for permission, token in (
                (Permission.WRITE, settings.token),
                (Permission.READ, settings.read_token),
            )
            if isinstance(token, SecretStr) and token.get_secret_value().strip()
        }
        self._loopback = loopback
        self.is_open = loopback and not self._tokens

    def check(self, request: Request, permission: Permission) -> None:
        """Raise unless the caller has this permission."""
        if b"origin" in request.headers and request.scope["method"] == "POST":
            self._check_origin(request)
        if not permission:
            return
        granted = self.granted(request)
        if granted >= permission:
            return
        names = "EVENHAND_TOKEN" + " or EVENHAND_READ_TOKEN" * (permission is Permission.READ)
        if max(self._tokens, default=Permission.NONE) < permission:
            where = "from its own machine" if self.is_open else "with a token"
            raise Forbidden(f"this route is served only {where}: set {names} on the server")
        if granted:
            raise Forbidden("the read token cannot change anything: send EVENHAND_TOKEN")
        raise Unauthorized(f"send the server's {names} as `Authorization: Bearer …`")

    def granted(self, request: Request) -> Permission:
        if self.is_open and _is_direct(request):
            return Permission.WRITE
        return self._granted_by_token(request)

    def _granted_by_token(self, request: Request) -> Permission:
        scheme, _, offered = request.headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() == b"bearer":
            for permission, token in self._tokens.items():
                if hmac.compare_digest(offered.strip(), token):
                    return permission
        return Permission.NONE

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
        if (foreign or rebound) and not self._granted_by_token(request):
            raise Forbidden("a web page on another origin needs a token", code="cross_origin")


def listens_on_loopback_only() -> bool:
    """Whether every socket that this process listens on is a loopback one.

    It asks the sockets, because BentoML hands a worker its socket but not the host.
    """
    sockets = psutil.Process().net_connections("tcp")
    hosts = [each.laddr[0] for each in sockets if each.status == psutil.CONN_LISTEN and each.laddr]
    return bool(hosts) and all(ipaddress.ip_address(host).is_loopback for host in hosts)


def _is_direct(request: Request) -> bool:
    """Whether the request came from this machine without passing through a proxy.

    A bare nginx `proxy_pass` adds no header of its own, but it does speak HTTP/1.0.
    """
    return (
        PROXY_HEADERS.isdisjoint(request.headers)
        and request.scope["http_version"] != "1.0"
        and _names_loopback(request.headers.get(b"host", b""))
    )


def _names_loopback(host: bytes) -> bool:
    try:
        name = urlsplit("//" + host.decode("ascii")).hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False
