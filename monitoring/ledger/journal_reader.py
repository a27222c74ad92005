"""Reads the journals of a state folder, and deletes the segments that have been consumed."""

import contextlib
import logging
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from evenhand.monitoring.ledger import frames
from evenhand.monitoring.ledger.folder import try_lock
from evenhand.monitoring.ledger.journal import SUFFIX

logger = logging.getLogger("evenhand")

_NAME = re.compile(rf"(\w+)-([0-9a-f]+){re.escape(SUFFIX)}")
PAGE_BYTES = 4096
READ_BYTES = 1 << 20
"""How much of each journal is read at a time, which bounds the reader's memory and its pauses."""


class JournalSlice(NamedTuple):
    """Whole frames of one journal, and any damage among them, from the position `start` on."""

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
    end: int | None = None
    """Where the next one starts. An earlier release may have left half a frame beyond that."""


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
                if earlier := self.writers.setdefault(writer, []):
                    earlier[-1] = earlier[-1]._replace(end=segment.start)
                earlier.append(segment)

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
        """Delete the finished segments that have nothing past these cursors."""
        for writer, segments in self.writers.items():
            for segment in segments:
                with contextlib.suppress(FileNotFoundError), segment.path.open("rb") as file:
                    start = max(segment.start, cursors.get(writer, 0))
                    if not try_lock(file.fileno()) or _bytes_after(segment, start, file.fileno()):
                        break
                    # An empty last segment may be replaced under the same name at any moment.
                    if os.fstat(file.fileno()).st_nlink:
                        segment.path.unlink()

    def _unread(self, writer: str, cursor: int) -> Iterator[tuple[JournalSegment, int]]:
        for segment in self.writers[writer]:
            if segment.end is None or cursor < segment.end:
                yield segment, max(cursor, segment.start)


def _listing(folder: Path) -> Iterator[tuple[str, JournalSegment]]:
    for name in sorted(os.listdir(folder)):  # noqa: PTH208 (a Path for each costs more than all)
        if match := _NAME.fullmatch(name):
            yield match[1], JournalSegment(int(match[2], 16), folder / name)


def _bytes_after(segment: JournalSegment, start: int, file: int) -> int:
    end = segment.start + os.fstat(file).st_size
    return max(0, min(end, end if segment.end is None else segment.end) - start)


def _was_cut_off(data: bytes, offset: int) -> bool:
    """A signal can stop a write only between two pages. Other short frames are damage."""
    return not 0 < frames.first_length(data) <= len(data) and not (offset + len(data)) % PAGE_BYTES


def _read(segment: JournalSegment, start: int, limit: int) -> tuple[bytes, list[frames.Frame], int]:
    """Whole frames, at least one if there is one; and how many bytes of the file are left."""
    offset = start - segment.start
    try:
        with segment.path.open("rb", buffering=0) as opened:
            left = _bytes_after(segment, start, file := opened.fileno())
            data = os.pread(file, min(left, max(limit, 64)), offset)
            found, used = frames.decode(data)
            if left and not found:
                finished = try_lock(file)
                left = _bytes_after(segment, start, file)
                data = os.pread(file, left, offset)
                found, used = frames.decode(data[: frames.first_length(data)])
                if not found:
                    found, used = frames.salvage(data, finished=finished)
                    if found and found[0].kind != frames.DAMAGED:
                        logger.warning("Corrected a flipped bit in %s", segment.path.name)
                    elif finished and used == left and _was_cut_off(data, offset):
                        found, used = frames.salvage(data := frames.FILLER * left, finished=True)
    except FileNotFoundError:
        return b"", [], 0
    return data[:used], found, left - used
