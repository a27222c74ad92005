"""What the workers of one server know of each other: a row each, in a mapped file.

A row has one writer, its worker, so there is no lock for a stopped or killed worker to keep.
"""

import mmap
import os
import time
from pathlib import Path

import numpy as np

ROW = np.dtype(
    [
        ("pid", "i8"),
        ("heartbeat", "f8"),  # the monotonic time up to which the worker is known to be working
        ("drain_seconds", "f8"),
        ("body_bytes", "i8"),
        ("lingering_bytes", "i8"),
        ("decoding_bytes", "i8"),
        ("waiting_bytes", "i8"),  # the need of its next job, while that waits for memory
        ("waiting_since", "f8"),
    ]
)
MEMORY = "body_bytes", "lingering_bytes", "decoding_bytes", "waiting_bytes"


class WorkerTable:
    """The table, as one process sees it. Without a `file` it is that of a lone process."""

    def __init__(self, file: Path | None = None, *, worker: int = 1, workers: int = 1) -> None:
        """`worker` counts from 1. During a reload the supervisor runs up to twice `workers`."""
        size = 2 * workers * ROW.itemsize
        if file:
            file.touch(0o600)
            os.truncate(file, size)
            with file.open("r+b") as opened:
                memory = mmap.mmap(opened.fileno(), size)
        else:
            memory = mmap.mmap(-1, size)
        self.rows = np.frombuffer(memory, ROW)
        self.workers = workers
        self.own = self.rows[worker - 1]

    def clear_own(self) -> None:
        """Take over this worker's row from whichever process had it before."""
        for column in MEMORY:
            self.own[column] = 0

    def join(self, *, drain_seconds: float) -> None:
        """Say that this worker has started."""
        self.own["drain_seconds"], self.own["heartbeat"] = drain_seconds, time.monotonic()
        self.own["pid"] = os.getpid()

    def release(self, pid: int) -> None:
        """Free the memory that a worker held when it ended."""
        for column in MEMORY:
            self.rows[column][self.rows["pid"] == pid] = 0

    def reserve(self, column: str, size: int, *, limit: int) -> bool:
        """Add to this worker's share, unless that takes all workers' past the limit.

        It adds before it looks, so of two workers that race, both may fail but not both succeed.
        """
        self.own[column] += size
        if self.rows[column].sum() <= limit:
            return True
        self.own[column] -= size
        return False

    def missing(self, seconds: float) -> int:
        """How many of the workers have had no heartbeat for this long."""
        working = np.count_nonzero(self.rows["heartbeat"] > time.monotonic() - seconds)
        return max(0, self.workers - int(working))
