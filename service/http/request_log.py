"""What the log says of requests: never an input, a group, a token or an unknown path."""

import logging
import os
import re
import time
from collections import Counter
from itertools import count

from starlette.types import Scope

from evenhand.core.errors import BadInput, format_fault

logger = logging.getLogger("evenhand")

VALID_ID = re.compile(rb"[\w.:=/+@-]{1,128}")
LINES_PER_WINDOW = 5
WINDOW_SECONDS = 10.0


class RequestIds:
    """Makes ids: a random prefix for each worker, and a count."""

    def __init__(self) -> None:
        self._format = os.urandom(8).hex().encode() + b"%016x"
        self._counter = count()

    def choose(self, offered: bytes | None) -> bytes:
        """The caller's own id if it is valid, or else a new one."""
        if offered and VALID_ID.fullmatch(offered):
            return offered
        return self._format % next(self._counter)


class RequestLog(logging.Filter):
    """Logs refusals and faults at a bounded rate, and says how many more there were of each kind.

    As a filter, it holds a library's warnings to the same rate.
    """

    def __init__(self) -> None:
        super().__init__()
        self._seen: Counter[str] = Counter()
        self._window_start = time.monotonic()

    def answered(self, scope: Scope, route: str, status: int, seconds: float) -> None:
        fields = _describe(scope, route) | {"status": status, "ms": round(1000 * seconds, 2)}
        logger.info("Answered", extra={"fields": fields})

    def refused(self, scope: Scope, route: str, error: BadInput) -> None:
        """Without the error's message, which may quote the request."""
        if self._has_room(error.code):
            fields = _describe(scope, route) | {"status": error.status, "code": error.code}
            level = logging.WARNING if error.status >= 500 else logging.INFO
            logger.log(level, "Refused", extra={"fields": fields})

    def failed(self, scope: Scope, route: str, error: Exception) -> None:
        if self._has_room("internal"):
            logger.error(format_fault(error, route), extra={"fields": _describe(scope, route)})

    def filter(self, record: logging.LogRecord) -> bool:
        return record.levelno != logging.WARNING or self._has_room("invalid_http")

    def flush(self, *, force: bool = False) -> None:
        """Call it every second or so. It ends the window once that is over."""
        if not force and time.monotonic() - self._window_start < WINDOW_SECONDS:
            return
        for code, seen in self._seen.items():
            if seen > LINES_PER_WINDOW:
                fields = {"code": code, "count": seen - LINES_PER_WINDOW}
                logger.warning("More were refused than logged", extra={"fields": fields})
        self._seen.clear()
        self._window_start = time.monotonic()

    def _has_room(self, code: str) -> bool:
        self._seen[code] += 1
        return self._seen[code] <= LINES_PER_WINDOW


def peer(scope: Scope) -> str:
    """The caller's address. Uvicorn takes it from X-Forwarded-For if it trusts the proxy."""
    return str((scope.get("client") or ("unknown",))[0])[:64]


def _describe(scope: Scope, route: str) -> dict[str, object]:
    return {"method": scope["method"], "route": route, "peer": peer(scope)}
