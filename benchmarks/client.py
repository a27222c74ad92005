"""The CPU that the client and the plug-in cost their caller, beside BentoML's own.

python -m benchmarks.client
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import bentoml

from evenhand import Client
from evenhand.service.bento.welcome import SAMPLE
from harness.servers import serve


def microseconds(work: Callable[[], object], times: int, then: Callable[[], object] = int) -> str:
    """Of the calling thread for each time, and of the whole process once `then` has run."""
    work()
    thread, process = time.thread_time(), time.process_time()
    for _ in range(times):
        work()
    thread = time.thread_time() - thread
    then()
    return f"{1e6 * thread / times:,.0f} | {1e6 * (time.process_time() - process) / times:,.0f}"


def monitored(kind: str, options: dict[str, object], classes: int) -> str:
    def block() -> object:
        with bentoml.monitor(kind, kind, options) as monitor:
            monitor.log("lobby", "site", "feature", "categorical")
            monitor.log([1 / classes] * classes, "scores", "prediction", "numerical_sequence")
        return monitor

    return microseconds(block, 10_000, getattr(block(), "close", int))


def main() -> None:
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
            "A block with the plug-in": monitored("evenhand.plugin.Monitor", options, len(classes)),
            "A block with BentoML's default monitor": monitored("default", options, len(classes)),
        }
    print("| Work | µs in the caller's thread | µs in all threads |\n|---|---|---|")
    for name, cells in rows.items():
        print(f"| {name} | {cells} |")


if __name__ == "__main__":
    main()
