"""What one request may hold, and what one worker takes on. Decoders state their own limits."""

MEBIBYTE = 1 << 20

UPLOAD_BYTES = 128 * MEBIBYTE
"""The body of a prediction: room for a 50-megapixel PNG, or a JPEG as base64."""
TABLE_BYTES = 32 * MEBIBYTE
"""The body of `/feedback` and `/events`."""
FIELD_BYTES = 16 << 10
"""A form field that is not a file, and the body of a change of reference."""
JSON_VALUES = 100_000
"""Commas and opening brackets in a JSON upload, which bound what parsing it can allocate."""

STALL_SECONDS = 30.0
"""The longest pause within a body."""
HELD_BYTES = 3 * UPLOAD_BYTES
"""The bodies that one worker holds at a time."""
WAITING_INPUTS = 2048
WAITING_SECONDS = 2.0
"""Past either of these two in the engine's queue, a worker sheds load."""
WAITING_JOBS = 64
"""Requests queued for one of a worker's thread pools."""
