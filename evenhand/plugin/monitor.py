"""The plug-in's code inside a request: it copies a few values, and never raises or waits."""

import atexit
import os
from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any

from bentoml.monitoring import MonitorBase
from pydantic import ValidationError

from evenhand.plugin.columns import LoggedColumns, PluginOptions, to_builtin
from evenhand.plugin.sender import EventSender, warn


class Monitor(MonitorBase[Any]):
    """Sends what `bentoml.monitor()` logs to `evenhand monitor`.

    It keeps each record itself. BentoML's base class knows only the columns of the first one, and
    after an empty block, or an exception in one, it fails the next block in that context.
    """

    def __init__(self, name: str, **options: Any) -> None:
        super().__init__(name)
        self._record: ContextVar[LoggedColumns | None] = ContextVar(name, default=None)
        self._senders: dict[int, EventSender] = {}
        try:
            self._options = PluginOptions(**options)
        except ValidationError as error:
            warn("options", f"nothing is sent: {error}")
            self._options = PluginOptions(only=())

    def start_record(self) -> None:
        if self._options.only is None or self.name in self._options.only:
            self._record.set({})

    def log(self, data: Any, name: str, role: str, data_type: str) -> None:
        self.log_batch((data,), name, role, data_type)

    def log_batch(self, data_batch: Iterable[Any], name: str, role: str, data_type: str) -> None:
        record = self._record.get()
        try:
            if record is not None and (use := self._options.use_of(name, role, data_type)):
                array = hasattr(data_batch, "shape")
                if values := to_builtin(data_batch) if array else list(map(to_builtin, data_batch)):
                    record.setdefault((use, name), []).extend(values)
        except Exception as error:
            self._record.set(None)
            warn("columns", f"a record is dropped: column {name}: {error}")

    def stop_record(self) -> None:
        record = self._record.get()
        self._record.set(None)
        try:
            if record:
                self._ensure_sender().put(record)
        except Exception as error:  # no thread can be started
            warn("stopped", f"nothing is sent: {error}")

    def close(self) -> None:
        """Send what is left, waiting 3 s at most. This runs by itself when the service stops."""
        if sender := self._senders.pop(os.getpid(), None):
            sender.close()

    def _ensure_sender(self) -> EventSender:
        """This process's sender, started on first use, as a thread does not survive a fork."""
        if (process := os.getpid()) not in self._senders:
            from evenhand.service.bentoml_internals import add_shutdown_hook, running_bento_version

            defaults = {
                "model": self._options.model,
                "version": self._options.version or running_bento_version(),
            }
            sender = EventSender(
                self._options, {key: name for key, name in defaults.items() if name}
            )
            if self._senders.setdefault(process, sender) is sender:  # else a thread was quicker
                sender.start()
                # A worker ends by a signal, which skips `atexit`, so its service gets a hook too.
                atexit.register(self.close)
                add_shutdown_hook(f"_evenhand_{self.name}", self.close)
        return self._senders[process]
