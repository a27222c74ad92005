"""The binary format of a journal: frames, each with a length and a checksum to detect damage."""

import re
import struct
from typing import Final, NamedTuple
from zlib import crc32

from evenhand.monitoring.ledger.checksums import corrected

UNFINISHED: Final = -1
"""Never written. A reader gives it for the half of a frame that a killed worker has left."""
DAMAGED: Final = 0
"""Never written. A reader gives it in place of bytes that hold no sound frame."""
PREDICTIONS: Final = 1
"""Float32 scores, any int32 classes, and a flat JSON list: groups, input id, subject, usable."""
EVENTS: Final = 2
"""`LedgerRows` and their labels, packed."""
LABELS: Final = 3
"""A JSON object: `labels`, and the `outcomes` that their sender was told."""
MODEL: Final = 4
"""An `Announcement`. It comes before a journal's other frames of that model."""
HEARTBEAT: Final = 5
"""Says that a server is up with this model."""
LEFT_OUT: Final = 6
"""A JSON object: by reason, how many rows came for this model and were not recorded."""

FILLER = b"\xa5"
"""A reader passes an `UNFINISHED` frame on as this byte, so that its length is kept."""
_PREFIX = struct.Struct("<II")
_HEADER = struct.Struct("<BIdqII")
_PREFIX_AND_HEADER = struct.Struct(_PREFIX.format + _HEADER.format[1:])
_LIKELY_START = re.compile(rb"(?=.{8}[\x01-\x06].{11}\x41)", re.DOTALL)
"""A kind, and then the leading byte that a double has for any time from 1970 to 2242."""


class Frame(NamedTuple):
    """One record of a journal. Its `kind` says what `binary` and `text` hold."""

    kind: int
    model: int
    time: float
    address: int
    """The address of the first row. The others are consecutive."""
    rows: int
    binary: bytes
    text: bytes


def encode(
    kind: int, model: int, time: float, address: int, rows: int, binary: bytes, text: bytes
) -> bytes:
    body = _HEADER.pack(kind, model, time, address, rows, len(binary)) + binary + text
    return _PREFIX.pack(len(body), crc32(body)) + body


def first_length(data: bytes) -> int:
    """How many bytes the frame at the start of `data` claims."""
    return _PREFIX.size + _PREFIX.unpack_from(data)[0] if len(data) >= _PREFIX.size else 0


def decode(data: bytes, at: int = 0) -> tuple[list[Frame], int]:
    """The whole, sound frames from `at` on, and where they end."""
    frames = []
    size, prefix, overhead = len(data), _PREFIX.size, _PREFIX_AND_HEADER.size
    while at + overhead <= size:
        length, checksum, kind, model, time, address, rows, binary = _PREFIX_AND_HEADER.unpack_from(
            data, at
        )
        end = at + prefix + length
        if not at + overhead <= end <= size or crc32(data[at + prefix : end]) != checksum:
            break
        middle = at + overhead + binary
        frames.append(
            Frame(kind, model, time, address, rows, data[at + overhead : middle], data[middle:end])
        )
        at = end
    return frames, at


def salvage(data: bytes, *, finished: bool) -> tuple[list[Frame], int]:
    """As `decode`, for data that starts with no sound frame: that one corrected, or `DAMAGED`.

    Unless the data is `finished`, its end may be a frame that is still being written.
    """
    if finished and not data.strip(FILLER):
        return [Frame(UNFINISHED, 0, 0.0, 0, 0, b"", b"")], len(data)
    if len(data) >= _PREFIX_AND_HEADER.size:
        length, checksum = _PREFIX.unpack_from(data)
        for size in (length, *(length ^ 1 << bit for bit in range(32))):
            if _HEADER.size <= size <= len(data) - _PREFIX.size:
                body: bytes | None = data[_PREFIX.size : _PREFIX.size + size]
                assert body
                if size == length:
                    body = corrected(body, checksum)
                elif crc32(body) != checksum:
                    continue
                if body:
                    return decode(_PREFIX.pack(size, crc32(body)) + body)
    starts = (match.start() for match in _LIKELY_START.finditer(data, 1))
    end = next((at for at in starts if decode(data, at)[0]), len(data) * finished)
    return [Frame(DAMAGED, 0, 0.0, 0, 0, b"", b"")] if end else [], end


def decode_all(data: bytes) -> list[Frame]:
    """Every frame of finished data, whatever its damage."""
    frames: list[Frame] = []
    while data:
        found, used = decode(data)
        if not found:
            found, used = salvage(data, finished=True)
        frames, data = frames + found, data[used:]
    return frames
