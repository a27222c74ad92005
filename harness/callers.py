"""Callers that cost a server far more than their size suggests, and what that server then holds."""

import struct
from contextlib import suppress

import psutil


def plain_webp(side):
    """A black, lossless WebP of a few dozen bytes, whatever its size."""
    fields = [(0x2F, 8), (side - 1, 14), (side - 1, 14), (0, 4), (0, 3)]
    for symbol in (0, 0, 0, 255, 0):  # green, red, blue, alpha and distance: one symbol each
        fields += [(0b101, 3), (symbol, 8)]
    bits = position = 0
    for value, width in fields:
        bits, position = bits | value << position, position + width
    stream = bits.to_bytes(16, "little")
    return struct.pack("<4sI8sI", b"RIFF", 28, b"WEBPVP8L", 16) + stream


def post_head(size, path="/predict"):
    return f"POST {path} HTTP/1.1\r\nHost: x\r\nContent-Length: {size}\r\n\r\n".encode()


def decoding_processes(pid):
    """Those of the server with this process id."""
    found = []
    for child in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.Error):
            if "evenhand.service.inputs.isolated" in child.cmdline():
                found.append(child)
    return found


def resident_bytes(processes):
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            total += process.memory_info().rss
    return total
