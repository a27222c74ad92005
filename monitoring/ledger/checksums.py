"""Verifies a record against its CRC-32, which can also locate and so correct one flipped bit."""

from zlib import crc32

MAX_CORRECTED_BYTES = 1 << 20
"""Other damage passes for one flipped bit with a chance of the record's bits over 2³²."""

_TABLE = [crc32(bytes([byte])) ^ crc32(b"\0") for byte in range(256)]
_BYTE_BY_TOP = {entry >> 24: byte for byte, entry in enumerate(_TABLE)}
_BIT_BY_SYNDROME = {_TABLE[1 << bit]: 1 << bit for bit in range(8)}


def corrected(data: bytes, checksum: int) -> bytes | None:
    """The data as it was written, if at most one bit of it or of its checksum has flipped."""
    syndrome = crc32(data) ^ checksum
    if syndrome.bit_count() <= 1:
        return data
    if len(data) > MAX_CORRECTED_BYTES or syndrome >> 32:
        return None
    # A CRC is linear, so the syndrome is the CRC of the error alone. Undo it a byte at a time.
    for at in reversed(range(len(data))):
        if bit := _BIT_BY_SYNDROME.get(syndrome):
            return data[:at] + bytes([data[at] ^ bit]) + data[at + 1 :]
        byte = _BYTE_BY_TOP[syndrome >> 24]
        syndrome = (syndrome ^ _TABLE[byte]) << 8 | byte
    return None
