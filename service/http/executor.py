"""A thread pool with a bounded queue, for work that would stall the event loop."""

import asyncio
import contextvars
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from evenhand.service.http.errors import Overloaded


class BoundedExecutor:
    """A thread pool that sheds load when its queue is full."""

    def __init__(self, name: str, *, threads: int, max_queued: int) -> None:
        self._executor = ThreadPoolExecutor(threads, name)
        self._max_queued = max_queued
        self._queued = 0
        self._started: dict[int, float] = {}

    async def run[*Arguments, Result](
        self, work: Callable[[*Arguments], Result], *arguments: *Arguments, shed: bool = True
    ) -> Result:
        """Run `work` on a thread, or raise `Overloaded` if too much is queued.

        `shed=False` queues it regardless, for the later steps of a request that has already had an
        effect. If this is cancelled, work that has not started is dropped.
        """
        if shed and self._queued >= self._max_queued:
            raise Overloaded

        def timed() -> Result:
            self._started[threading.get_ident()] = time.monotonic()
            try:
                return work(*arguments)
            finally:
                del self._started[threading.get_ident()]

        self._queued += 1
        try:
            context = contextvars.copy_context()  # for the request's id in the log
            return await asyncio.wrap_future(self._executor.submit(context.run, timed))
        finally:
            self._queued -= 1

    def unstuck_at(self) -> float:
        """The start of the oldest job that is still running, or else the monotonic time now."""
        return min(self._started.copy().values(), default=time.monotonic())
