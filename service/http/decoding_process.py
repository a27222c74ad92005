"""A worker's child process for costly decoding.

Unlike a thread, it can be stopped: when its caller leaves, when it takes more memory than the
file's header promised, or when it hangs. A codec that holds the GIL or crashes harms no other job.
"""

import asyncio
import contextlib
import logging
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import psutil

from evenhand.core.errors import TooLarge, Unavailable
from evenhand.core.installation import IMPORT_ROOT
from evenhand.service.http.limits import MEBIBYTE
from evenhand.service.inputs.allowance import Allowance

logger = logging.getLogger("evenhand")

POLL_SECONDS, MAX_POLL_SECONDS = 0.01, 0.5
INTERPRETER_BYTES = 64 * MEBIBYTE
"""What the process may hold beside a job's allowance."""


class DecodingProcess:
    """Runs one job at a time. It starts when it is first needed, and ends with its worker."""

    def __init__(self, *, max_seconds: float) -> None:
        self._max_seconds = max_seconds
        self._process: psutil.Popen | None = None
        self._thread = ThreadPoolExecutor(1, "decoding-process")

    async def run(self, allowance: Allowance, job: Callable[[], Any]) -> Any:
        """What `run_within` gives. If this is cancelled, the job is killed."""
        if self._process is None or self._process.poll() is not None:
            self._process = _start()
        process, seconds, polled = self._process, 0.0, time.monotonic()
        exchange = asyncio.wrap_future(self._thread.submit(_exchange, process, allowance, job))
        try:
            while not (await asyncio.wait([exchange], timeout=POLL_SECONDS))[0]:
                if _private_bytes(process) > allowance.size + INTERPRETER_BYTES:
                    return allowance._replace(size=2 * allowance.size)
                # A long gap between two polls is a pause of the whole server, and not the job's.
                seconds += min(-polled + (polled := time.monotonic()), MAX_POLL_SECONDS)
                if seconds > self._max_seconds:
                    logger.warning("A decoding process took too long, and is killed")
                    raise TooLarge(f"the input took over {self._max_seconds:g} s to decode")
        finally:
            if not exchange.done():
                process.kill()
                self._process = None
        outcome = exchange.result()
        if isinstance(outcome, ChildProcessError):
            logger.error(str(outcome))
            raise outcome
        return outcome


def _start() -> psutil.Popen:
    # -P keeps the user's working folder off the path, where it could hide a library.
    path = os.pathsep.join(filter(None, [str(IMPORT_ROOT), os.environ.get("PYTHONPATH")]))
    return psutil.Popen(
        [sys.executable, "-P", "-m", "evenhand.service.inputs.isolated"],
        env=os.environ | {"PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,  # codecs complain there of each damaged file
    )


def _exchange(process: psutil.Popen, allowance: Allowance, job: Callable[[], Any]) -> Any:
    assert process.stdin and process.stdout
    try:
        pickle.dump((allowance, job), process.stdin)
        process.stdin.flush()
        return pickle.load(process.stdout)
    except OSError, EOFError, pickle.UnpicklingError:
        with contextlib.suppress(OSError):
            process.stdin.close()
        process.stdout.close()
        status = process.wait()
        return Unavailable(f"the decoder ended with status {status}", code="decoder_ended")


def _private_bytes(process: psutil.Popen) -> int:
    """Resident memory without the libraries' own pages, where the system tells them apart."""
    try:
        memory = process.memory_info()
    except psutil.Error:
        return 0
    return memory.rss - getattr(memory, "shared", 0)
