"""Limits on one request and on one worker's load. The decoders state their own limits."""

MEBIBYTE = 1 << 20

MAX_UPLOAD_BYTES = 128 * MEBIBYTE
"""The body of a prediction: room for a 50-megapixel PNG, or a JPEG as base64."""
MAX_TABLE_BYTES = 32 * MEBIBYTE
"""The body of `/feedback` and `/events`."""
MAX_FIELD_BYTES = 16 << 10
"""A form field that is not a file, and the body of a change of reference."""
MAX_JSON_VALUES = 100_000
"""Commas and opening brackets in a JSON upload, which bound what parsing it can allocate."""

MAX_STALL_SECONDS = 30.0
"""The longest pause within a body."""
MAX_BUFFERED_BYTES = 3 * MAX_UPLOAD_BYTES
"""The bodies that one worker holds at a time."""
MAX_QUEUED_INPUTS = 2048
MAX_QUEUED_SECONDS = 2.0
"""Past either of these two in the engine's queue, a worker sheds load."""
MAX_QUEUED_JOBS = 64
"""Requests queued for one of a worker's thread pools."""
