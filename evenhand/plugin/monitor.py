"""What runs inside the service's requests: it copies a few values, and never raises or waits."""

import atexit
import os
from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any

from bentoml.monitoring import MonitorBase
from pydantic import ValidationError

from evenhand.plugin.columns import Options, Record, plain
from evenhand.plugin.outbox import Outbox, warn


class Monitor(MonitorBase[Any]):
    """Sends what `bentoml.monitor()` logs to `evenhand monitor`.

    It keeps each record itself. BentoML's base class knows only the columns of the first one, and
    after an empty block, or an exception in one, it fails the next block in that context.
    """

    def __init__(self, name: str, **options: Any) -> None:
        super().__init__(name)
        self._record: ContextVar[Record | None] = ContextVar(name, default=None)
        self._outboxes: dict[int, Outbox] = {}
        try:
            self._options = Options(**options)
        except ValidationError as error:
            warn("options", f"nothing is sent: {error}")
            self._options = Options(only=())

    def start_record(self) -> None:
        if self._options.only is None or self.name in self._options.only:
            self._record.set({})

    def log(self, data: Any, name: str, role: str, data_type: str) -> None:
        self.log_batch((data,), name, role, data_type)

    def log_batch(self, data_batch: Iterable[Any], name: str, role: str, data_type: str) -> None:
        record = self._record.get()
        try:
            if record is not None and (meaning := self._options.meaning(name, role, data_type)):
                array = hasattr(data_batch, "shape")
                if values := plain(data_batch) if array else list(map(plain, data_batch)):
                    record.setdefault((meaning, name), []).extend(values)
        except Exception as error:
            self._record.set(None)
            warn("columns", f"a record is dropped: column {name}: {error}")

    def stop_record(self) -> None:
        record = self._record.get()
        self._record.set(None)
        try:
            if record:
                self._outbox().put(record)
        except Exception as error:  # no thread can be started
            warn("stopped", f"nothing is sent: {error}")

    def close(self) -> None:
        """Send what is left, waiting 3 s at most. This runs by itself when the service stops."""
        if outbox := self._outboxes.pop(os.getpid(), None):
            outbox.close()

    def _outbox(self) -> Outbox:
        """One for each process, as a thread does not survive a fork."""
        if (process := os.getpid()) not in self._outboxes:
            from evenhand.service.bentoml_internals import add_shutdown_hook, running_bento_version

            defaults = {
                "model": self._options.model,
                "version": self._options.version or running_bento_version(),
            }
            outbox = Outbox(self._options, {key: name for key, name in defaults.items() if name})
            if self._outboxes.setdefault(process, outbox) is outbox:  # else a thread was quicker
                outbox.start()
                # A worker ends by a signal, which skips `atexit`, so its service gets a hook too.
                atexit.register(self.close)
                add_shutdown_hook(f"_evenhand_{self.name}", self.close)
        return self._outboxes[process]
