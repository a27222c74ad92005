"""A server's peak memory, and its ordinary requests' latency, beside costly and slow callers.

    python -m benchmarks.memory [--seconds 60] [--decode-bytes 819MiB]

Memory is the PSS of all the server's processes, summed. Ordinary requests leave on a fixed
schedule, and each is timed from when it was due, so that a stall cannot hide by delaying the next.
"""

import argparse
import base64
import json
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import psutil

from benchmarks.photos import phone_photo
from evenhand.service.http.limits import MEBIBYTE
from harness.callers import plain_webp, post_head
from harness.samples import pattern, portrait, saved
from harness.servers import Server, serve

type Caller = Callable[[], object]


def post(server: Server, path: str, body: bytes, timeout: float = 120) -> object:
    """Not by httpx, whose pool and copies of large bodies would stall the threads that time."""
    with closing(HTTPConnection("127.0.0.1", server.http.base_url.port, timeout)) as connection:
        try:
            connection.request("POST", path, body)
            return connection.getresponse().status
        except OSError:
            return "no answer"


def trickle(server: Server, sent: int, stop: threading.Event) -> str:
    """Send most of a body at once, and then 2 KiB a second, which is not a stall."""
    with suppress(OSError), server.connect() as connection:
        connection.sendall(post_head(sent + MEBIBYTE))
        for _ in range(sent // 65_536):
            connection.sendall(bytes(65_536))
        while not stop.wait(1):
            connection.sendall(bytes(2048))
    return "ended"


def stay_silent(server: Server, stop: threading.Event) -> str:
    connections = [server.connect() for _ in range(200)]
    stop.wait(20)
    for connection in connections:
        connection.close()
    return "ended"


def mixes(server: Server, stop: threading.Event) -> dict[str, list[Caller]]:
    def send(body: bytes, path: str = "/predict", timeout: float = 120) -> Caller:
        return partial(post, server, path, body, timeout)

    def as_json(value: object) -> bytes:
        return json.dumps(value, default=lambda data: base64.b64encode(data).decode()).encode()

    largest, large = plain_webp(8900), plain_webp(7250)
    photo = pattern().resize((8160, 6144), 0)
    formats = [
        send(saved(photo, progressive=True), "/predict/faces"),
        send(saved(photo.convert("RGBA"), "PNG", compress_level=1)),
        send(saved(photo, "TIFF", compression="packbits")),
        send(saved(photo.resize((4000, 3000)), "AVIF", speed=10)),
        send(saved(pattern(), "GIF")),
        send(as_json({"data": saved(photo.convert("L"), "BMP")})),
        send(as_json({"items": [large] * 256}), "/predict/batch"),
        send(large, timeout=1),
    ]
    slow = [partial(trickle, server, size * MEBIBYTE, stop) for size in (127,) * 3 + (7,) * 8]
    slow += [partial(stay_silent, server, stop)]
    pictures = [send(largest)] * 8 + [send(large)] * 8
    return {
        "None": [],
        "16 with WebPs of 79 and 53 megapixels": pictures,
        "32 with WebPs of 2 megapixels": [send(plain_webp(1440))] * 32,
        "11 that trickle, 200 silent": slow,
        "The large WebPs, the slow, and 8 with other formats and batches": pictures
        + slow
        + formats,
    }


def mebibytes(server: Server) -> float:
    total = 0
    root = psutil.Process(server.process.pid)
    for process in (root, *root.children(recursive=True)):
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total / MEBIBYTE


def measure(
    server: Server,
    callers: list[Caller],
    ordinary: list[tuple[Caller, float]],
    stop: threading.Event,
    seconds: int,
) -> list[str]:
    """`ordinary` has each kind of request with its rate. Gives the cells of one row."""
    statuses: Counter[object] = Counter()
    workers, peak = server.workers(), 0.0

    def repeat(caller: Caller) -> None:
        while not stop.is_set():
            statuses[caller()] += 1
            stop.wait(1)

    def timed(caller: Caller, due: float) -> float:
        return time.monotonic() - due if caller() == 200 else np.inf

    def on_schedule(caller: Caller, rate: float) -> list[float]:
        start, timings = time.monotonic(), []
        for index in range(int(seconds * rate)):
            time.sleep(max(0, (due := start + index / rate) - time.monotonic()))
            timings.append(pool.submit(timed, caller, due))
        return [timing.result() for timing in timings]

    stop.clear()
    with ThreadPoolExecutor(200) as pool:
        repeating = [pool.submit(repeat, caller) for caller in callers]
        schedules = [pool.submit(on_schedule, *each) for each in ordinary]
        while not all(each.done() for each in schedules + repeating):
            peak = max(peak, mebibytes(server))
            time.sleep(0.03)
            if all(each.done() for each in schedules):
                stop.set()
    if server.workers() != workers:
        raise SystemExit("a worker was replaced")
    timings = [np.array(each.result()) for each in schedules]
    statuses.pop("ended", None)
    return [
        f"{peak:,.0f} MiB",
        *(f"{1000 * np.quantile(each, 0.99, method='higher'):,.0f} ms" for each in timings),
        str(sum(np.isinf(each).sum() for each in timings)),
        ", ".join(f"{n} × {status}" for status, n in sorted(statuses.items(), key=str)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=60, help="Of each mix.")
    parser.add_argument("--decode-bytes", default="", help="819MiB is the default under 2 GiB.")
    options = parser.parse_args()
    stop, env = threading.Event(), {"EVENHAND_DECODE_BYTES": options.decode_bytes}
    with (
        tempfile.TemporaryDirectory() as folder,
        serve(Path(folder), env=env) as server,
    ):
        small = saved(portrait().resize((48, 48)))
        ordinary = [
            (partial(post, server, "/predict", small), 50),
            (partial(post, server, "/predict", phone_photo()), 2),
        ]
        print("| Other callers | Peak | p99, 48×48 | p99, 12 MP | Failed | The others got |")
        print("|---" * 6 + "|")
        for name, callers in mixes(server, stop).items():
            seconds = options.seconds if callers else 10
            cells = measure(server, callers, ordinary, stop, seconds)
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
