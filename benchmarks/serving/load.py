"""HTTP load from `wrk`, and the real inputs that it sends."""

import csv
import fnmatch
import io
import json
import random
import subprocess
import tempfile
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import httpx

from harness.paths import DATA
from harness.programs import installed

SCRIPT = Path(__file__).with_name("requests.lua")


class LoadResult(NamedTuple):
    """What one run of `wrk` measured."""

    rate: float
    median_ms: float
    p99_ms: float
    errors: int


def inputs(kind: str, count: int = 3000) -> list[bytes]:
    """Different files of one kind, in a seeded random order."""
    choose = random.Random(0)
    if kind == "text":
        with (DATA / "goemotions.csv").open(newline="", encoding="utf-8") as file:
            return choose.sample([row["text"].encode() for row in csv.DictReader(file)], count)
    name, pattern = ("fer2013.zip", "test/*.jpg") if kind == "image" else ("cremad.zip", "*.ogg")
    with zipfile.ZipFile(DATA / name) as archive:
        names = choose.sample(fnmatch.filter(archive.namelist(), pattern), count)
        return [archive.read(each) for each in names]


def as_wav(clip: bytes) -> bytes:
    import soundfile

    soundfile.write(file := io.BytesIO(), *soundfile.read(io.BytesIO(clip)), format="WAV")
    return file.getvalue()


def wrk(requests: Iterable[httpx.Request], *, connections: int, seconds: int) -> LoadResult:
    with tempfile.NamedTemporaryFile() as file:
        for request in requests:
            lines = [b"%s %s HTTP/1.1" % (request.method.encode(), request.url.raw_path)]
            lines += [b"%s: %s" % header for header in request.headers.raw]
            whole = b"\r\n".join([*lines, b"", request.read()])
            file.write(b"%d\n%s" % (len(whole), whole))
        file.flush()
        options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=30s", f"-s{SCRIPT}"]
        command = [installed("wrk"), *options, str(request.url), "--", file.name]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return LoadResult(**json.loads(output.splitlines()[-1]))


def median_run(
    requests: list[httpx.Request], *, connections: int, seconds: int, runs: int
) -> LoadResult:
    """The run with the median rate. A run with any failed request is no measurement."""
    loads = sorted(wrk(requests, connections=connections, seconds=seconds) for _ in range(runs))
    if failed := sum(load.errors for load in loads):
        raise SystemExit(f"{failed} requests to {requests[0].url} failed")
    return loads[runs // 2]
