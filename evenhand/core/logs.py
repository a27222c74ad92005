"""The servers' own logs, on standard error, as text or as JSON.

Give a line its fields with `logger.info("…", extra={"fields": {"alert": name}})`.
"""

import logging
import os
import re
import select
from contextvars import ContextVar
from datetime import UTC, datetime
from json import dumps
from typing import Any

from evenhand.core.settings import Settings

request_id: ContextVar[bytes] = ContextVar("request_id", default=b"")
"""The id of the request that is being answered, which every line then carries."""

STDERR, WAIT_SECONDS = 2, 0.2
_LIBRARIES = "bentoml", "circus", "uvicorn", "uvicorn.error"
"""Loggers that BentoML or uvicorn give handlers of their own."""
_BARE_VALUE = re.compile(r"[\w.:/+-]+")


def configure_logging(settings: Settings, process: str) -> None:
    """Log Evenhand's lines from INFO up, and those of libraries in the same format.

    `process` says in each line who wrote it, such as `monitor` or `worker-2`.
    """
    handler = _NonBlockingHandler()
    handler.setFormatter((_JsonFormatter if settings.json_logs else _TextFormatter)(process))
    logging.basicConfig(handlers=[handler], force=True)
    for library in map(logging.getLogger, _LIBRARIES):
        library.handlers.clear()
        library.propagate = True
    logger = logging.getLogger("evenhand")
    logger.setLevel(logging.INFO)
    logger.disabled = False  # BentoML's command line disables the loggers that exist as it starts
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # it quotes bad bodies
    logging.captureWarnings(True)


class _NonBlockingHandler(logging.Handler):
    """Drops lines while standard error takes none, as a full pipe would otherwise stop serving."""

    _dropped = 0

    def emit(self, record: logging.LogRecord) -> None:
        try:
            text = self.format(record)
            if self._dropped:
                notice = logging.LogRecord(
                    "evenhand", logging.WARNING, "", 0, f"Dropped {self._dropped} lines", (), None
                )
                text = f"{self.format(notice)}\n{text}"
            data = f"{text}\n".encode(errors="backslashreplace")
            while data and select.select([], [STDERR], [], 0 if self._dropped else WAIT_SECONDS)[1]:
                data = data[os.write(STDERR, data[: select.PIPE_BUF]) :]
            self._dropped = self._dropped + 1 if data else 0
        except Exception:
            self.handleError(record)


class _Formatter(logging.Formatter):
    """What both formats read from a record."""

    def __init__(self, process: str) -> None:
        super().__init__()
        self._process = process

    def _time(self, record: logging.LogRecord) -> str:
        return datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")

    def _message(self, record: logging.LogRecord) -> str:
        """With any traceback."""
        return super().format(record).rstrip()

    def _fields(self, record: logging.LogRecord) -> dict[str, Any]:
        fields = dict(getattr(record, "fields", {}))
        if current := request_id.get():
            fields["request_id"] = current.decode()
        return fields


class _JsonFormatter(_Formatter):
    """One JSON object a line, in ASCII. A field cannot replace one of the standard keys."""

    def format(self, record: logging.LogRecord) -> str:
        standard = {
            "time": self._time(record),
            "level": record.levelname,
            "process": self._process,
            "logger": record.name,
            "message": self._message(record),
        }
        return dumps(standard | self._fields(record) | standard, default=str)


class _TextFormatter(_Formatter):
    """One line for each record, with its fields as `name=value`.

    Control characters are escaped, so that quoted text cannot forge a line or drive a terminal. An
    error keeps the lines of its traceback, indented.
    """

    def format(self, record: logging.LogRecord) -> str:
        message = self._message(record)
        first, *rest = message.split("\n") if record.levelno >= logging.ERROR else [message]
        fields = (f" {name}={_quoted(value)}" for name, value in self._fields(record).items())
        head = f"{self._time(record)} [{record.levelname}] [{self._process}] {first}"
        return "\n    ".join(map(_printable, [head + "".join(fields), *rest]))


def _quoted(value: Any) -> str:
    if isinstance(value, str) and _BARE_VALUE.fullmatch(value):
        return value
    return dumps(value, ensure_ascii=False, default=str)


def _printable(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
