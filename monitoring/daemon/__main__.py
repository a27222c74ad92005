"""The entry point of the monitor process, which `MonitorSupervisor` starts.

It reads its configuration from standard input as one line of JSON, and stops when that closes.
Its one argument, the ledger's folder, is there for the `Watchdog` to find it by.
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
    os.umask(0o077)
    if not (line := sys.stdin.buffer.readline()).endswith(b"\n"):
        return 0
    config = orjson.loads(line)

    def wait_for_supervisor() -> None:
        os.read(sys.stdin.fileno(), 1)
        stop.set()

    threading.Thread(target=wait_for_supervisor, daemon=True).start()

    from evenhand.core.logs import configure_logging
    from evenhand.core.settings import Settings
    from evenhand.monitoring.daemon.opening import opened
    from evenhand.monitoring.ledger.transport import OtherLedger
    from evenhand.monitoring.ledger.watchdog import REFUSED

    settings = Settings.model_validate(config["settings"])
    configure_logging(settings, "monitor")

    # A large upload makes many tuples and no cycles; collecting would take a third of its time.
    gc.freeze()
    gc.set_threshold(50_000)
    try:
        with opened(settings, server=config["server"]) as loop:
            loop.run(stop)
    except OtherLedger as error:
        logger.error("The monitor stops for good: %s", error)
        return REFUSED
    except (sqlite3.DatabaseError, OSError, BadInput) as error:
        # The next monitor starts from the last commit, and reads the journals on from there.
        logger.error("The monitor cannot use the ledger: %s", error)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
