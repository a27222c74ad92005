"""Fault isolation: an exception in one batch is logged, and does not stop the monitor.

A monitor that stopped would meet the same batch again after its restart.
"""

import logging
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from evenhand.core.errors import format_fault

logger = logging.getLogger("evenhand")

LOG_INTERVAL_SECONDS = 60.0
_logged: dict[str, float] = {}


@contextmanager
def isolate_faults(work: str, count: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Log, count and swallow an exception. Database errors propagate: a restart mends them."""
    try:
        yield
    except sqlite3.DatabaseError:
        raise
    except Exception as error:
        count()
        if time.monotonic() >= _logged.get(work, 0):
            _logged[work] = time.monotonic() + LOG_INTERVAL_SECONDS
            logger.error(format_fault(error, work))
