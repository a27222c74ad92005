"""Queues the plug-in's records in bounded memory, and sends them from a background thread."""

import itertools
import logging
import secrets
import threading
import time
from collections import deque
from typing import Any

from evenhand.client import Client, ClientError
from evenhand.plugin.columns import LoggedColumns, PluginOptions, as_rows

SEND_INTERVAL = 0.5
MAX_CELLS_A_REQUEST = 10_000
"""Encoding this many holds the interpreter for well under a millisecond."""
COLUMN_BYTES, VALUE_BYTES = 400, 50
"""About the memory that Python needs for a column, and for a value."""
MAX_BACKOFF = 10.0
TIMEOUT = 10.0
EXIT_SECONDS = 3.0
WARN_INTERVAL = 60.0
PERMANENT_ERRORS = (400, 413, 422)
"""Statuses that blame the rows. After any other, such as for a wrong token, they are sent again."""

logger = logging.getLogger("evenhand.plugin")
_warned: dict[str, float] = {}


def warn(topic: str, message: str) -> None:
    """Log a warning, at most once a minute for each topic."""
    now = time.monotonic()
    if now >= _warned.get(topic, now):
        _warned[topic] = now + WARN_INTERVAL
        logger.warning("Evenhand: %s", message)


class EventSender:
    """A bounded queue of records, and the thread that posts them to `/events`.

    When it is full, the oldest records are dropped. Make a new one after a fork.
    """

    def __init__(self, options: PluginOptions, defaults: dict[str, str]) -> None:
        self._options = options
        self._defaults = defaults
        self._records: deque[tuple[float, int, LoggedColumns]] = deque()
        self._bytes = 0
        self._lock = threading.Lock()
        self._closing = threading.Event()
        prefix = secrets.token_hex(8)
        self._ids = (f"{prefix}-{number}" for number in itertools.count())
        self._thread = threading.Thread(target=self._run, name="evenhand", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def put(self, record: LoggedColumns) -> None:
        size, dropped = _size(record), False
        with self._lock:
            self._records.append((time.time(), size, record))
            self._bytes += size
            while self._bytes > self._options.queue_bytes:
                self._bytes -= self._records.popleft()[1]
                dropped = True
        if dropped:
            warn("full", "the queue is full, so the oldest predictions are dropped")

    def close(self) -> None:
        """Send what is left, unless that takes long."""
        self._closing.set()
        self._thread.join(EXIT_SECONDS)

    def _run(self) -> None:
        try:
            with Client(
                self._options.url, token=self._options.token, timeout=TIMEOUT, retries=0
            ) as client:
                closing = False
                while not closing:
                    closing = self._closing.wait(SEND_INTERVAL)
                    self._send_all(client)
        except Exception as error:
            warn("stopped", f"nothing is sent: {error}")

    def _send_all(self, client: Client) -> None:
        """Send the records queued so far. Later ones wait, so that requests stay few and full."""
        rows: list[dict[str, Any]] = []
        for _ in range(len(self._records)):
            rows += self._pop_rows()
            size = max(MAX_CELLS_A_REQUEST // len(rows[0]), 1) if rows else 1
            while len(rows) >= size:
                self._send(client, rows[:size])
                del rows[:size]
        if rows:
            self._send(client, rows)

    def _pop_rows(self) -> list[dict[str, Any]]:
        with self._lock:
            if not self._records:
                return []
            moment, size, record = self._records.popleft()
            self._bytes -= size
        try:
            rows = as_rows(record, self._options.classes)
        except Exception as error:
            warn("columns", f"a record is dropped: {error}")
            return []
        return [{"id": next(self._ids), "time": moment} | self._defaults | row for row in rows]

    def _send(self, client: Client, rows: list[dict[str, Any]]) -> None:
        """Every row has an id, so sending it again counts once."""
        backoff = SEND_INTERVAL
        while True:
            try:
                for refusal in client.events(rows).refusals[:1]:
                    warn("refused", f"the monitor refused a prediction: {refusal.message}")
                return
            except Exception as error:
                if not isinstance(error, ClientError) or error.status in PERMANENT_ERRORS:
                    warn("refused", f"{len(rows)} predictions are dropped: {error}")
                    return
                if self._closing.is_set():
                    raise
                warn("waiting", f"predictions wait in memory: {error}")
            self._closing.wait(backoff)
            backoff = min(2 * backoff, MAX_BACKOFF)


def _size(record: LoggedColumns) -> int:
    size = COLUMN_BYTES * len(record)
    for values in record.values():
        width = len(values[0]) + 1 if isinstance(values[0], list | dict) else 1
        size += VALUE_BYTES * width * len(values)
    return size
