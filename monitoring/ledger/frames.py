"""The binary format of a journal: frames, each with a length and a checksum to detect tearing."""

import struct
from typing import Final, NamedTuple
from zlib import crc32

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

_PREFIX = struct.Struct("<II")
_HEADER = struct.Struct("<BIdqII")
_PREFIX_AND_HEADER = struct.Struct(_PREFIX.format + _HEADER.format[1:])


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


def decode(data: bytes) -> tuple[list[Frame], int]:
    """The whole, sound frames at the start of `data`, and how many bytes they take."""
    frames = []
    at, size, prefix, overhead = 0, len(data), _PREFIX.size, _PREFIX_AND_HEADER.size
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
