"""The monitor process, as a `Keeper` starts it: orders on standard input, whose end means stop."""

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
    orders = orjson.loads(line)

    def watch_keeper() -> None:
        os.read(sys.stdin.fileno(), 1)
        stop.set()

    threading.Thread(target=watch_keeper, daemon=True).start()

    from evenhand.core.settings import Settings
    from evenhand.monitoring.daemon.loop import MonitorLoop

    # A large upload makes many tuples and no cycles; collecting would take a third of its time.
    gc.freeze()
    gc.set_threshold(50_000)
    try:
        MonitorLoop(Settings.model_validate(orders["settings"]), server=orders["server"]).run(stop)
    except (sqlite3.DatabaseError, OSError, BadInput) as error:
        # The next monitor starts from the last commit, and reads the journals on from there.
        logger.error("The monitor cannot use the ledger: %s", error)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
