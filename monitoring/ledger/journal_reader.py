"""Reads the journals of a state folder, and deletes the segments that have been consumed."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from evenhand.monitoring.ledger import frames
from evenhand.monitoring.ledger.folder import try_lock
from evenhand.monitoring.ledger.journal import SUFFIX

READ_BYTES = 1 << 20
"""How much of each journal is read at a time, which bounds the reader's memory and its pauses."""


class JournalSlice(NamedTuple):
    """Whole frames of one journal, from the position `start` on."""

    writer: str
    start: int
    data: bytes
    frames: list[frames.Frame]

    @property
    def end(self) -> int:
        return self.start + len(self.data)


class JournalSegment(NamedTuple):
    """One file of a journal, and the position of its first byte."""

    start: int
    path: Path


class JournalReader:
    """A reader of the segments that existed when it was made. Make a new one for each pass.

    A cursor is a byte position in one writer's journal.
    """

    def __init__(self, folder: Path) -> None:
        self.writers: dict[str, list[JournalSegment]] = {}
        self.has_backlog = False
        """Whether `read` left whole frames behind."""
        # A listing may show a new segment and miss one that appeared just before it. Whatever
        # precedes a segment of the first listing is certain to be in the second.
        newest = {writer: segment.start for writer, segment in _listing(folder)}
        for writer, segment in _listing(folder):
            if segment.start <= newest.get(writer, -1):
                self.writers.setdefault(writer, []).append(segment)

    def read(self, cursors: Mapping[str, int]) -> list[JournalSlice]:
        """For each writer, about `READ_BYTES` of what follows its cursor."""
        slices = []
        for writer in self.writers:
            room = READ_BYTES
            for segment, start in self._unread(writer, cursors.get(writer, 0)):
                data, found, rest = _read(segment, start, room)
                if found:
                    slices.append(JournalSlice(writer, start, data, found))
                room -= len(data)
                if room <= 0 or (found and rest):
                    self.has_backlog = True
                    break
        return slices

    def unread_bytes(self, cursors: Mapping[str, int]) -> int:
        total = 0
        for writer in self.writers:
            for segment, start in self._unread(writer, cursors.get(writer, 0)):
                with contextlib.suppress(FileNotFoundError):
                    total += max(0, segment.start + segment.path.stat().st_size - start)
        return total

    def release(self, cursors: Mapping[str, int]) -> None:
        """Delete the finished segments that have no whole frame past these cursors."""
        for writer, segments in self.writers.items():
            for segment in segments:
                with contextlib.suppress(FileNotFoundError), segment.path.open("rb") as file:
                    start = max(segment.start, cursors.get(writer, 0))
                    if not try_lock(file.fileno()) or _read(segment, start, 64)[1]:
                        break
                    # An empty last segment may be replaced under the same name at any moment.
                    if os.fstat(file.fileno()).st_nlink:
                        segment.path.unlink()

    def _unread(self, writer: str, cursor: int) -> Iterator[tuple[JournalSegment, int]]:
        segments = self.writers[writer]
        for segment, following in zip(segments, [*segments[1:], None], strict=True):
            if following is None or cursor < following.start:
                yield segment, max(cursor, segment.start)


def _listing(folder: Path) -> Iterator[tuple[str, JournalSegment]]:
    for name in sorted(os.listdir(folder)):  # noqa: PTH208 (a Path for each costs more than all)
        if name.endswith(SUFFIX):
            writer, _, start = name.removesuffix(SUFFIX).partition("-")
            yield writer, JournalSegment(int(start, 16), folder / name)


def _read(segment: JournalSegment, start: int, limit: int) -> tuple[bytes, list[frames.Frame], int]:
    """Whole frames, at least one if there is one; and how many bytes of the file are left."""
    offset = start - segment.start
    try:
        with segment.path.open("rb", buffering=0) as file:
            left = max(0, os.fstat(file.fileno()).st_size - offset)
            data = os.pread(file.fileno(), min(left, max(limit, 64)), offset)
            if len(data) < frames.first_length(data) <= left:
                data = os.pread(file.fileno(), frames.first_length(data), offset)
    except FileNotFoundError:
        return b"", [], 0
    found, used = frames.decode(data)
    return data[:used], found, left - used
