"""The entry point of the monitor process, which `MonitorSupervisor` starts.

It reads its configuration from standard input as one line of JSON, and stops when that closes.
"""

import gc
import logging
import os
import signal
import sqlite3
import sys
import threading

import orjson

from evenhand.core.errors import BadInput

logger = logging.getLogger("evenhand")


def main() -> int:
    stop = threading.Event()
    # Ctrl-C reaches the whole server, whose workers still have requests to finish and record.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    logging.basicConfig(format="%(asctime)s [%(levelname)s] [monitor] %(message)s")
    os.umask(0o077)
    if not (line := sys.stdin.buffer.readline()).endswith(b"\n"):
        return 0
    config = orjson.loads(line)

    def wait_for_supervisor() -> None:
        os.read(sys.stdin.fileno(), 1)
        stop.set()

    threading.Thread(target=wait_for_supervisor, daemon=True).start()

    from evenhand.core.settings import Settings
    from evenhand.monitoring.daemon.loop import MonitorLoop

    # A large upload makes many tuples and no cycles; collecting would take a third of its time.
    gc.freeze()
    gc.set_threshold(50_000)
    try:
        MonitorLoop(Settings.model_validate(config["settings"]), server=config["server"]).run(stop)
    except (sqlite3.DatabaseError, OSError, BadInput) as error:
        # The next monitor starts from the last commit, and reads the journals on from there.
        logger.error("The monitor cannot use the ledger: %s", error)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
