"""A thread pool with a bounded queue, for work that would stall the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from evenhand.service.http import limits
from evenhand.service.http.errors import Overloaded


class BoundedExecutor:
    """A thread pool that sheds load when its queue is full."""

    def __init__(self, name: str, *, threads: int) -> None:
        self._executor = ThreadPoolExecutor(threads, name)
        self._queued = 0

    async def run[*Arguments, Result](
        self, work: Callable[[*Arguments], Result], *arguments: *Arguments, shed: bool = True
    ) -> Result:
        """Run `work` on a thread, or raise `Overloaded` if too much is queued.

        `shed=False` queues it regardless, for the later steps of a request that has already had an
        effect.
        """
        if shed and self._queued >= limits.MAX_QUEUED_JOBS:
            raise Overloaded
        self._queued += 1
        try:
            loop = asyncio.get_running_loop()
            return await loop.run_in_executor(self._executor, work, *arguments)
        finally:
            self._queued -= 1
