"""Threads for work that would stall the event loop, behind a queue that cannot grow."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

from evenhand.service.http import limits
from evenhand.service.http.errors import Overloaded

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")


class Pool:
    def __init__(self, name: str, *, threads: int) -> None:
        self._executor = ThreadPoolExecutor(threads, name)
        self._waiting = 0

    async def run(
        self, work: Callable[[*Arguments], Result], *arguments: *Arguments, shed: bool = True
    ) -> Result:
        """`shed=False` is for the later steps of a request that has already had an effect."""
        if shed and self._waiting >= limits.WAITING_JOBS:
            raise Overloaded
        self._waiting += 1
        try:
            loop = asyncio.get_running_loop()
            return await loop.run_in_executor(self._executor, work, *arguments)
        finally:
            self._waiting -= 1
