"""The limits on a request and on a worker that are not settings. The decoders state their own."""

MEBIBYTE = 1 << 20

MAX_FIELD_BYTES = 16 << 10
"""A form field that is not a file, and the body of a change of reference."""
MAX_JSON_VALUES = 100_000
"""Commas and opening brackets in a JSON upload, which bound what parsing it can allocate."""

MAX_QUEUED_INPUTS = 2048
MAX_QUEUED_SECONDS = 2.0
"""Past either of these two in the engine's queue, a worker sheds load."""


def format_bytes(size: int) -> str:
    return f"{size // MEBIBYTE:,} MiB" if size >= MEBIBYTE else f"{size} bytes"
