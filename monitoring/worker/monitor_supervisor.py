"""Keeps exactly one monitor process alive for a state folder, and no longer than its server.

The worker that holds the folder's lock starts the monitor. The monitor inherits the lock, so no
other can start until both are gone, and it ends when the pipe from its worker closes.
"""

import contextlib
import logging
import os
import subprocess
import sys
import threading
import time

import orjson

from evenhand.core.installation import IMPORT_ROOT
from evenhand.core.settings import SECRETS, Settings
from evenhand.monitoring.ledger.folder import StateFolder, try_lock

logger = logging.getLogger("evenhand")

POLL_SECONDS = 0.25
MAX_BACKOFF_SECONDS = 8.0
DRAIN_SECONDS = 15.0


class MonitorSupervisor:
    """A thread that starts the monitor process, and restarts it with exponential backoff."""

    def __init__(self, folder: StateFolder, settings: Settings, *, server: str) -> None:
        fields = settings.model_dump(mode="json", exclude=set(SECRETS))
        fields["state"] = str(settings.state.expanduser().resolve())
        fields["redis_url"] = settings.redis_url and settings.redis_url.get_secret_value()
        self._config = orjson.dumps({"settings": fields, "server": server}) + b"\n"
        self._lock = folder.open_lock("monitor")
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="monitor-supervisor", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        os.close(self._lock)

    def _run(self) -> None:
        backoff = 0.0
        while not self._closing.wait(backoff):
            if not try_lock(self._lock):
                backoff = POLL_SECONDS
                continue
            started = time.monotonic()
            try:
                status = self._run_monitor()
            except OSError as error:
                logger.error("The monitor cannot be started: %s", error.strerror)
                status = 1
            if status == 0:  # it was told to stop, so the whole server is probably stopping
                backoff = 2.0
            elif status < 0 or time.monotonic() - started > MAX_BACKOFF_SECONDS:
                backoff = POLL_SECONDS
            else:
                backoff = min(MAX_BACKOFF_SECONDS, 2 * max(backoff, POLL_SECONDS))
            if status and not self._closing.is_set():
                logger.warning("The monitor ended with status %d and will be restarted", status)

    def _run_monitor(self) -> int:
        # -P keeps the user's working folder off the path, where it could hide a library.
        path = os.pathsep.join(filter(None, [str(IMPORT_ROOT), os.environ.get("PYTHONPATH")]))
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "evenhand.monitoring.daemon"],
            env=os.environ | {"PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"},
            stdin=subprocess.PIPE,
            pass_fds=[self._lock],
        )
        assert process.stdin
        with contextlib.suppress(BrokenPipeError), process.stdin:
            process.stdin.write(self._config)
            process.stdin.flush()
            while process.poll() is None and not self._closing.wait(POLL_SECONDS):
                pass
        with contextlib.suppress(subprocess.TimeoutExpired):
            return process.wait(DRAIN_SECONDS)
        process.kill()
        return process.wait()
