"""The supervisor's watch over its workers.

BentoML's supervisor only starts a worker in place of one that has ended. It never notices one that
hangs, waits a day for one to stop, and restarts for ever one that cannot start.
"""

import json
import logging
import os
import signal
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from evenhand.core.settings import Settings
from evenhand.service.http.worker_table import WorkerTable

logger = logging.getLogger("evenhand")

TICK_SECONDS = 0.25
EXIT_SECONDS = 1.0
"""The end of the drain time, which is left for the supervisor to stop in."""
MAX_FAILED_STARTS = 3
"""With no worker left, this many in a row stop a server that had been running."""


class StartFailure(NamedTuple):
    """Why a worker could not start, and the status with which the server then exits."""

    cause: str
    status: int = 1

    def leave_in(self, folder: Path) -> None:
        (folder / f"failure-{os.getpid()}").write_text(json.dumps(self))


@dataclass(slots=True)
class _Worker:
    is_replacement: bool
    heartbeat: float | None = None
    """None until it has started."""
    silent_seconds: float = 0
    """Counted in ticks, so that a pause of the whole machine is not taken for a hang."""


class Watchdog:
    """A thread that kills hung workers, and stops the server if none can start."""

    def __init__(self, settings: Settings, table: WorkerTable, folder: Path) -> None:
        self.failure: StartFailure | None = None
        """Why it stopped the server, if it did."""
        self._settings, self._table, self._folder = settings, table, folder
        self._workers: dict[int, _Worker] = {}
        self._spawned = 0
        self._failed_starts = 0
        self._drain_began: float | None = None
        self._closing = threading.Event()
        # /livez does not miss a worker that is still within its time to start.
        table.rows["heartbeat"][: table.workers] = time.monotonic() + settings.start_seconds
        self._thread = threading.Thread(target=self._run, name="watchdog", daemon=True)
        self._thread.start()

    def watch(self, pid: int) -> None:
        self._spawned += 1
        self._workers[pid] = _Worker(is_replacement=self._spawned > self._table.workers)

    def begin_drain(self) -> None:
        self._drain_began = self._drain_began or time.monotonic()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()

    def _run(self) -> None:
        while not self._closing.wait(TICK_SECONDS):
            for pid, worker in list(self._workers.items()):
                self._check(pid, worker)

    def _check(self, pid: int, worker: _Worker) -> None:
        rows = self._table.rows[self._table.rows["pid"] == pid]
        worker.silent_seconds += TICK_SECONDS
        if len(rows) and rows["heartbeat"][0] != worker.heartbeat:
            if worker.heartbeat is None:
                self._failed_starts = 0
            worker.heartbeat, worker.silent_seconds = rows["heartbeat"][0], 0
        settings = self._settings
        if ending := _ending(pid):
            self._forget(pid, worker, ending)
        elif self._drain_began:
            drain = rows["drain_seconds"][0] if len(rows) else settings.drain_seconds
            if time.monotonic() - self._drain_began > drain - EXIT_SECONDS:
                self._kill(pid, worker, f"was killed, as it did not stop within {drain:g} s")
        elif worker.heartbeat is None:
            if worker.silent_seconds > settings.start_seconds:
                limit = f"{settings.start_seconds:g} s (EVENHAND_START_SECONDS)"
                self._kill(pid, worker, f"was killed after {limit}")
        elif worker.silent_seconds > settings.hang_seconds:
            self._kill(pid, worker, f"was killed, as it hung for {settings.hang_seconds:g} s")

    def _kill(self, pid: int, worker: _Worker, ending: str) -> None:
        # Each worker leads a process group. Its children hold memory and the monitor's lock.
        with suppress(ProcessLookupError):
            os.killpg(pid, signal.SIGKILL)
        self._forget(pid, worker, ending, killed=True)

    def _forget(self, pid: int, worker: _Worker, ending: str, *, killed: bool = False) -> None:
        del self._workers[pid]
        self._table.release(pid)
        if worker.heartbeat is None and not self._drain_began:
            self._count_failed_start(pid, worker, ending)
        elif killed or not self._drain_began:
            logger.warning("A worker %s", ending, extra={"fields": {"pid": pid}})

    def _count_failed_start(self, pid: int, worker: _Worker, ending: str) -> None:
        failure = StartFailure(f"a worker {ending} before it had started")
        is_fatal = not self._table.rows["pid"].any()
        with suppress(OSError, ValueError):
            file = self._folder / f"failure-{pid}"
            failure = StartFailure(*json.loads(file.read_text()))
            is_fatal |= not worker.is_replacement
            file.unlink()
        self._failed_starts += 1
        serving = any(each.heartbeat is not None for each in list(self._workers.values()))
        if is_fatal or (not serving and self._failed_starts >= MAX_FAILED_STARTS):
            self.failure = failure
            self.begin_drain()
            os.kill(os.getpid(), signal.SIGTERM)
        else:
            logger.error("A worker will be started again: %s", failure.cause)


def _ending(pid: int) -> str | None:
    """How a child ended, if it has. It is left for the supervisor to reap."""
    try:
        result = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return "ended"
    if result is None:
        return None
    how = "with status" if result.si_code == os.CLD_EXITED else "by signal"
    return f"ended {how} {result.si_status}"
