"""Who may call what.

A server that listens on loopback alone and has no token is open, but only to programs on its
own machine: not to a proxy's clients, and not to the pages that a browser there happens to show.
"""

import hmac
import ipaddress
from enum import IntEnum
from urllib.parse import urlsplit

import psutil
from pydantic import SecretStr

from evenhand.core.settings import Settings
from evenhand.service.http.errors import Forbidden, TokenNeeded
from evenhand.service.http.exchange import Request

PROXY_HEADERS = frozenset(
    (b"forwarded", b"via", b"x-forwarded-for", b"x-forwarded-host", b"x-real-ip")
)


class Need(IntEnum):
    """What a route asks of a caller. Each level includes those below it."""

    NOTHING = 0
    READ = 1
    WRITE = 2


class Access:
    def __init__(self, settings: Settings, *, loopback: bool) -> None:
        self._tokens = {
            need: token.get_secret_value().strip().encode()
            for need, token in ((Need.WRITE, settings.token), (Need.READ, settings.read_token))
            if isinstance(token, SecretStr) and token.get_secret_value().strip()
        }
        self._loopback = loopback
        self.open = loopback and not self._tokens

    def check(self, request: Request, need: Need) -> None:
        if b"origin" in request.headers and request.scope["method"] == "POST":
            self._check_page(request)
        if not need:
            return
        granted = self.granted(request)
        if granted >= need:
            return
        names = "EVENHAND_TOKEN" + " or EVENHAND_READ_TOKEN" * (need is Need.READ)
        if max(self._tokens, default=Need.NOTHING) < need:
            where = "from its own machine" if self.open else "with a token"
            raise Forbidden(f"this route is served only {where}: set {names} on the server")
        if granted:
            raise Forbidden("the read token cannot change anything: send EVENHAND_TOKEN")
        raise TokenNeeded(f"send the server's {names} as `Authorization: Bearer …`")

    def granted(self, request: Request) -> Need:
        if self.open and _is_direct(request):
            return Need.WRITE
        return self._granted_by_token(request)

    def _granted_by_token(self, request: Request) -> Need:
        scheme, _, offered = request.headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() == b"bearer":
            for need, token in self._tokens.items():
                if hmac.compare_digest(offered.strip(), token):
                    return need
        return Need.NOTHING

    def _check_page(self, request: Request) -> None:
        """Browsers let any page POST anywhere, and a prediction writes to the ledger too."""
        headers = request.headers
        host = headers.get(b"host", b"")
        if site := headers.get(b"sec-fetch-site"):
            foreign = site not in (b"same-origin", b"none")
        else:
            foreign = headers[b"origin"].partition(b"://")[2] != host
        # A page whose own name was made to resolve to 127.0.0.1 looks like the same origin.
        rebound = self._loopback and not _names_loopback(host)
        if (foreign or rebound) and not self._granted_by_token(request):
            raise Forbidden("a web page on another origin needs a token", code="cross_origin")


def listens_on_loopback_only() -> bool:
    """Ask the sockets themselves: BentoML hands a worker its socket, but not the host."""
    sockets = psutil.Process().net_connections("tcp")
    hosts = [each.laddr[0] for each in sockets if each.status == psutil.CONN_LISTEN and each.laddr]
    return bool(hosts) and all(ipaddress.ip_address(host).is_loopback for host in hosts)


def _is_direct(request: Request) -> bool:
    """A bare nginx `proxy_pass` adds no header of its own, but it does speak HTTP/1.0."""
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
