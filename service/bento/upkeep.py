"""What a serving process does beside answering: heartbeats, timeouts, and a deadline to stop by."""

import asyncio
import logging
import os
import signal
import socket
import threading
import time

import uvicorn
import uvloop

from evenhand.core.settings import Settings
from evenhand.service.http.uvicorn_internals import ConnectionSweeper, reconfigure, starting_server
from evenhand.service.http.worker_table import WorkerTable
from evenhand.service.routes.app import App

logger = logging.getLogger("evenhand")

TICK_SECONDS = 0.5
FLUSH_SECONDS = 5.0
"""The end of the drain time, in which requests are over and what they recorded is passed on."""


class Upkeep:
    """Make one on the event loop, before the server accepts a connection.

    A process that is `alone` has no supervisor to kill it, so it exits by itself if it hangs.
    """

    def __init__(
        self,
        server: uvicorn.Server,
        app: App,
        settings: Settings,
        table: WorkerTable,
        *,
        alone: bool,
    ) -> None:
        self._server, self._app, self._table = server, app, table
        self._alone, self._hang_seconds = alone, settings.hang_seconds
        self._drain_seconds = drain = settings.drain_seconds
        graceful: float = max(drain - FLUSH_SECONDS, drain / 2)
        if given := server.config.timeout_graceful_shutdown:  # an option of `bentoml serve`
            graceful, self._drain_seconds = given, given + FLUSH_SECONDS
        reconfigure(server, keep_alive=settings.keep_alive_seconds, graceful_shutdown=graceful)
        logging.getLogger("uvicorn.error").addFilter(app.log)
        self._sweeper = ConnectionSweeper(
            server, header_seconds=settings.header_seconds, stall_seconds=settings.stall_seconds
        )
        table.clear_own()
        self._task = asyncio.create_task(self._tick())
        threading.Thread(target=self._exit_when_overdue, name="deadline", daemon=True).start()

    def close(self) -> None:
        self._task.cancel()
        self._app.log.flush(force=True)

    async def _tick(self) -> None:
        while not self._server.started:  # the start can still fail after our own hook
            await asyncio.sleep(0.01)
        self._table.join(drain_seconds=self._drain_seconds)
        while True:
            await asyncio.sleep(TICK_SECONDS)
            self._table.own["heartbeat"] = self._app.decoding.threads.unstuck_at()
            self._sweeper.sweep()
            self._app.log.flush()

    def _exit_when_overdue(self) -> None:
        """It counts ticks, so that a pause of the whole process is not taken for a hang."""
        heartbeat, silent_seconds = 0.0, 0.0
        while not self._server.should_exit:
            time.sleep(TICK_SECONDS)
            last, heartbeat = heartbeat, self._table.own["heartbeat"]
            silent_seconds = silent_seconds + TICK_SECONDS if heartbeat == last else 0
            if self._alone and silent_seconds > self._hang_seconds:
                logger.error("The server hung for %g s, and exits", self._hang_seconds)
                os._exit(1)
        # This also ends a worker whose supervisor is gone.
        time.sleep(max(0, self._drain_seconds - TICK_SECONDS))
        logger.error("The server did not stop within %g s, and exits", self._drain_seconds)
        os._exit(1)


def start_in_worker(app: App, settings: Settings, table: WorkerTable) -> Upkeep:
    """Call it from a start-up hook. The options of `bentoml serve` win over the settings."""
    from evenhand.service.bentoml_internals import worker_option

    if seconds := worker_option("--timeout-keep-alive"):
        settings = settings.model_copy(update={"keep_alive_seconds": seconds})
    return Upkeep(starting_server(), app, settings, table, alone=False)


def serve_alone(app: App, listener: socket.socket, settings: Settings, table: WorkerTable) -> None:
    """Answer in this process, until a signal stops it."""
    config = uvicorn.Config(
        app, lifespan="off", ws="none", log_config=None, log_level="warning", server_header=False
    )
    config.load()
    server = uvicorn.Server(config)

    async def serve() -> None:
        upkeep = Upkeep(server, app, settings, table, alone=True)
        try:
            await server.serve([listener])
        finally:
            upkeep.close()

    # Once it has drained, uvicorn raises the signal again, which would skip the caller's clean-up.
    signal.signal(signal.SIGTERM, lambda *_: setattr(server, "should_exit", True))
    uvloop.run(serve())
