"""The bytes of a journal: frames, each with a length and a checksum so that a torn one shows."""

import struct
from typing import Final, NamedTuple
from zlib import crc32

PREDICTIONS: Final = 1
"""Float32 scores, and a flat JSON list: groups, input id, subject and usable for each row."""
EVENTS: Final = 2
"""`Rows` and their labels, packed."""
LABELS: Final = 3
"""A JSON object: `labels`, and the `outcomes` that their sender was told."""
MODEL: Final = 4
"""An `Announcement`. It comes before a journal's other frames of that model."""
HEARTBEAT: Final = 5
"""Says that a server is up with this model."""

_SEAL = struct.Struct("<II")
_HEAD = struct.Struct("<BIdqII")
_BOTH = struct.Struct(_SEAL.format + _HEAD.format[1:])


class Frame(NamedTuple):
    kind: int
    model: int
    time: float
    address: int
    """Of the first row; the others follow on."""
    rows: int
    binary: bytes
    text: bytes


def encode(
    kind: int, model: int, time: float, address: int, rows: int, binary: bytes, text: bytes
) -> bytes:
    body = _HEAD.pack(kind, model, time, address, rows, len(binary)) + binary + text
    return _SEAL.pack(len(body), crc32(body)) + body


def first_length(data: bytes) -> int:
    """How many bytes the frame at the start of `data` claims."""
    return _SEAL.size + _SEAL.unpack_from(data)[0] if len(data) >= _SEAL.size else 0


def decode(data: bytes) -> tuple[list[Frame], int]:
    """The whole, sound frames at the start of `data`, and how many bytes they take."""
    frames = []
    at, size, seal, both = 0, len(data), _SEAL.size, _BOTH.size
    while at + both <= size:
        length, checksum, kind, model, time, address, rows, binary = _BOTH.unpack_from(data, at)
        end = at + seal + length
        if not at + both <= end <= size or crc32(data[at + seal : end]) != checksum:
            break
        middle = at + both + binary
        frames.append(
            Frame(kind, model, time, address, rows, data[at + both : middle], data[middle:end])
        )
        at = end
    return frames, at
