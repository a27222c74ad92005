"""The CPU that the client and the plug-in cost their caller, beside BentoML's own.

python -m benchmarks.client
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import bentoml

from evenhand import Client
from evenhand.service.bento.welcome import SAMPLE
from harness.servers import serve


def microseconds(work: Callable[[], object], times: int, then: Callable[[], object] = int) -> str:
    """CPU time for each call: in the calling thread, and in the whole process after `then`."""
    work()
    thread, process = time.thread_time(), time.process_time()
    for _ in range(times):
        work()
    thread = time.thread_time() - thread
    then()
    return f"{1e6 * thread / times:,.0f} | {1e6 * (time.process_time() - process) / times:,.0f}"


def monitor_block_cost(kind: str, options: dict[str, object], classes: int) -> str:
    def block() -> object:
        with bentoml.monitor(kind, kind, options) as monitor:
            monitor.log("lobby", "site", "feature", "categorical")
            monitor.log([1 / classes] * classes, "scores", "prediction", "numerical_sequence")
        return monitor

    return microseconds(block, 10_000, getattr(block(), "close", int))


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with (
        tempfile.TemporaryDirectory() as scratch,
        serve(Path(scratch), workers=1) as server,
        Client(server.url) as ours,
        bentoml.SyncHTTPClient(server.url) as theirs,
    ):
        classes, face = ours.model().classes, SAMPLE.read_bytes()
        options = {"url": server.url, "classes": classes, "log_path": scratch}
        rows = {
            "`Client.predict`": microseconds(lambda: ours.predict(SAMPLE), 1_000),
            "`bentoml.SyncHTTPClient.predict`": microseconds(lambda: theirs.predict(SAMPLE), 1_000),
            "`Client.predict_batch` of 25": microseconds(
                lambda: ours.predict_batch([face] * 25), 50
            ),
            "`Client.predict_batch` of 250": microseconds(
                lambda: ours.predict_batch([face] * 250), 20
            ),
            "A block with the plug-in": monitor_block_cost(
                "evenhand.plugin.Monitor", options, len(classes)
            ),
            "A block with BentoML's default monitor": monitor_block_cost(
                "default", options, len(classes)
            ),
        }
    print("| Work | µs in the caller's thread | µs in all threads |\n|---|---|---|")
    for name, cells in rows.items():
        print(f"| {name} | {cells} |")


if __name__ == "__main__":
    main()
