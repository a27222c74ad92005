"""Admission control for decoding: where a job runs follows from the memory that it claims.

Every job starts on a thread with a small allowance. One that needs more stops at its file's header,
and starts again in a process of its own once the server's budget has room. So cheap requests share
no queue, thread or GIL with costly ones.
"""

import asyncio
from collections.abc import Callable
from typing import Any

from evenhand.core.errors import BadInput, TooLarge
from evenhand.core.settings import Settings
from evenhand.service.http.decoding_budget import DecodingBudget
from evenhand.service.http.decoding_process import DecodingProcess
from evenhand.service.http.errors import BatchFull, Overloaded
from evenhand.service.http.executor import BoundedExecutor
from evenhand.service.http.limits import MEBIBYTE, format_bytes
from evenhand.service.http.messages import Request
from evenhand.service.http.worker_table import WorkerTable
from evenhand.service.inputs.allowance import Allowance, run_within

CHEAP = Allowance(32 * MEBIBYTE, isolated=False)
"""Enough for a phone's JPEG and a search for its faces."""
MIN_COSTLY_BYTES = 160 * MEBIBYTE
"""Enough for the finest search for faces, so that a job seldom has to start a third time."""


class DecodingScheduler:
    """Runs one worker's decoding jobs, each within an allowance of memory."""

    def __init__(self, settings: Settings, table: WorkerTable) -> None:
        self.threads = BoundedExecutor("decode", threads=2, max_queued=settings.queued_jobs)
        self._budget = DecodingBudget(settings, table)
        self._max_request_bytes = settings.batch_decode_bytes
        self._max_queued = settings.queued_jobs
        self._costly = DecodingProcess(max_seconds=settings.hang_seconds)
        self._cheap = DecodingProcess(max_seconds=settings.hang_seconds)
        self._cheap_turn = asyncio.Lock()
        self._cheap_queued = 0

    async def run[Result](
        self, request: Request, job: Callable[[], Result], *, shed: bool = True
    ) -> Result:
        """The result of a job that can be pickled. It is dropped if the caller leaves.

        `shed=False` joins even a full queue, for a request that has already had an effect.
        """
        async with request.while_connected():
            outcome = await self.threads.run(run_within, CHEAP, job, shed=shed)
            if isinstance(outcome, Allowance) and outcome.size <= CHEAP.size:
                outcome = await self._run_cheap(outcome, job, shed=shed)
            if isinstance(outcome, Allowance):
                outcome = await self._run_costly(request, outcome.size, job, shed=shed)
        if isinstance(outcome, BadInput):
            raise outcome
        result: Result = outcome
        return result

    async def _run_cheap(self, allowance: Allowance, job: Callable[[], Any], *, shed: bool) -> Any:
        if shed and self._cheap_queued >= self._max_queued:
            raise Overloaded
        self._cheap_queued += 1
        try:
            async with self._cheap_turn:
                return await self._cheap.run(allowance, job)
        finally:
            self._cheap_queued -= 1

    async def _run_costly(
        self, request: Request, need: int, job: Callable[[], Any], *, shed: bool
    ) -> Any:
        largest = self._budget.largest
        if request.decoded_bytes and request.decoded_bytes + need > self._max_request_bytes:
            raise BatchFull(
                f"the batch is over its limit of {format_bytes(self._max_request_bytes)} to decode"
                " (EVENHAND_BATCH_DECODE_BYTES): send this item in another"
            )
        while need <= largest:
            size = min(max(need, MIN_COSTLY_BYTES), largest)
            async with self._budget.reserve(size, shed=shed, on_wait=request.linger):
                outcome = await self._costly.run(Allowance(size, isolated=True), job)
            if not isinstance(outcome, Allowance):
                request.decoded_bytes += need
                return outcome
            # What a process that overran asks for is a guess, so it gets a try with all there is.
            need = largest if size < largest < outcome.size == 2 * size else outcome.size
        raise TooLarge(
            f"the input needs about {format_bytes(need)} to decode, and the server's limit is"
            f" {format_bytes(largest)} (EVENHAND_DECODE_BYTES): send a smaller one"
        )
