"""A fault in one batch must not stop the monitor, which would meet that batch again at restart."""

import logging
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from evenhand.core.errors import format_fault

logger = logging.getLogger("evenhand")

QUIET_SECONDS = 60.0
_logged: dict[str, float] = {}


@contextmanager
def contained(work: str, count: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Logs and counts an exception. Those of the ledger itself pass, since a restart mends them."""
    try:
        yield
    except sqlite3.DatabaseError:
        raise
    except Exception as error:
        count()
        if time.monotonic() >= _logged.get(work, 0):
            _logged[work] = time.monotonic() + QUIET_SECONDS
            logger.error(format_fault(error, work))
