"""The write-ahead log that a worker appends to before it answers.

A journal has one writer, so there is no lock between processes, and a batch costs one `write`.
Once that returns, the kernel has the bytes, and no killed process can lose them. A journal is a
chain of segment files, each named after its writer and the position of its first byte.
"""

import contextlib
import errno
import logging
import os
import secrets
import threading
import time
from pathlib import Path

from evenhand.monitoring.ledger import frames
from evenhand.monitoring.ledger.announcement import Announcement
from evenhand.monitoring.ledger.folder import sync_folder, try_lock, write_atomically
from evenhand.monitoring.ledger.ids import fresh_address

logger = logging.getLogger("evenhand")

SEGMENT_BYTES = 4 << 20
SEGMENT_SECONDS = 300.0
"""Only a finished segment can be deleted, so a quiet worker finishes one now and then."""
RETRY_SECONDS = 0.5
MIN_BACKLOG = 64 << 20
SUFFIX = ".journal"


class Journal:
    """An append-only write-ahead log with one writer.

    Writes fail with `OSError` while the disk is full, or the unread backlog is too large.
    """

    def __init__(self, folder: Path, *, ledger_bytes: int) -> None:
        self._folder = folder
        self._segment_bytes = min(SEGMENT_BYTES, ledger_bytes // 16)
        self._backlog_bytes = max(MIN_BACKLOG, ledger_bytes // 2)
        self._writer = secrets.token_hex(8)
        self._address = fresh_address()
        self._lock = threading.Lock()
        self._file: int | None = None
        self._path = folder
        self._position = 0
        self._full_at = 0
        self._opened = self._synced = 0.0
        self._failed: float | None = None
        self._unwritten: dict[int, Announcement] = {}

    def announce(self, announcement: Announcement) -> None:
        """Have a model's announcement written ahead of the next frame."""
        with self._lock:
            self._unwritten[announcement.model.key] = announcement

    def append(
        self,
        kind: int,
        model: int,
        now: float,
        rows: int,
        binary: bytes,
        text: bytes,
        *,
        sync: bool = False,
    ) -> int:
        """Write a frame, and return the address of its first row.

        With `sync`, wait until the frame would survive a loss of power.
        """
        with self._lock:
            for key in list(self._unwritten) if self._unwritten else ():
                self._write(
                    frames.encode(
                        frames.MODEL, key, now, self._address, 0, *self._unwritten[key].pack()
                    )
                )
                del self._unwritten[key]
            address = self._address
            self._write(frames.encode(kind, model, now, address, rows, binary, text))
            self._address += rows
            if sync and self._file is not None:
                os.fsync(self._file)
                if self._synced != self._opened:
                    sync_folder(self._folder)
                    self._synced = self._opened
        return address

    def rotate_if_due(self, *, now: bool = False) -> None:
        """Close the current segment if it is old, or `now`. The next write opens one.

        One that somebody has deleted is put back, as the monitor may not have read it all.
        """
        if self._file is None:
            return
        with self._lock, contextlib.suppress(OSError):
            if self._file is None:
                return
            if deleted := not (found := os.fstat(self._file)).st_nlink:
                write_atomically(self._path, os.pread(self._file, found.st_size, 0))
            if now or deleted or time.monotonic() - self._opened > SEGMENT_SECONDS:
                self._close_segment()

    def close(self) -> None:
        with self._lock:
            self._close_segment()

    def _write(self, data: bytes) -> None:
        if self._failed is not None and time.monotonic() - self._failed < RETRY_SECONDS:
            raise OSError(errno.EAGAIN, "the last write failed a moment ago")
        try:
            if self._file is None or self._position >= self._full_at:
                self._close_segment()
                self._file = self._start_segment()
            if (written := os.write(self._file, data)) < len(data):
                # Readers take half a frame for damage, which it is only if it cannot be cut off.
                self._position += written
                os.ftruncate(self._file, os.fstat(self._file).st_size - written)
                self._position -= written
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        except OSError as error:
            if self._failed is None:
                logger.error("The ledger takes no writes: %s", error.strerror)
            self._failed = time.monotonic()
            self._close_segment()
            raise
        self._position += len(data)
        if self._failed is not None:
            logger.warning("The ledger takes writes again")
            self._failed = None

    def _start_segment(self) -> int:
        if backlog_bytes(self._folder) > self._backlog_bytes:
            raise OSError(errno.EDQUOT, "too much is waiting for the monitor")
        path = self._folder / f"{self._writer}-{self._position:016x}{SUFFIX}"
        draft = path.with_suffix(".draft")
        # Readers take an unlocked segment for a finished one, so it is locked before it shows.
        file = os.open(draft, os.O_RDWR | os.O_CREAT | os.O_TRUNC, 0o600)
        try:
            try_lock(file)
            draft.replace(path)
        except OSError:
            os.close(file)
            raise
        self._full_at = self._position + self._segment_bytes
        self._opened, self._path = time.monotonic(), path
        return file

    def _close_segment(self) -> None:
        if self._file is not None:
            file, self._file = self._file, None
            os.close(file)


def backlog_bytes(folder: Path) -> int:
    total = 0
    with os.scandir(folder) as entries:
        for entry in entries:
            with contextlib.suppress(FileNotFoundError):
                total += entry.stat().st_size
    return total
