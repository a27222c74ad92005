"""Set-up in BentoML's supervisor process, and each worker's link to that process."""

import atexit
import fcntl
import logging
import os
import shutil
import signal
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from evenhand.core.errors import BadInput
from evenhand.core.logs import configure_logging
from evenhand.core.settings import SECRETS, Settings
from evenhand.service.bento.watchdog import StartFailure, Watchdog
from evenhand.service.bentoml_internals import (
    enable_worker_respawn,
    on_worker_spawn,
    persist_in_quitting,
)
from evenhand.service.http.worker_table import WorkerTable

TABLE = "workers"
"""The name of the `WorkerTable`'s file in the server's folder."""
RUN_FOLDER = "_EVENHAND_RUN_FOLDER"
"""The variable that names a folder for what workers share, which lives as long as the server."""
SUPERVISOR = "_EVENHAND_SUPERVISOR"
"""The variable that holds the supervisor's process id, by which a worker sees it was orphaned."""


def prepare_for_workers(settings: Settings, *, workers: int) -> None:
    """Run once in the supervisor, to watch its workers and set the environment that they inherit.

    Paths are made absolute, because a worker starts in the bento's own folder.
    """
    if "state" in settings.model_fields_set:
        os.environ["EVENHAND_STATE"] = str(settings.state.expanduser().resolve())
    for name in ("SETTINGS", *(f"{name.upper()}_FILE" for name in SECRETS)):
        if file := os.environ.get(f"EVENHAND_{name}"):
            os.environ[f"EVENHAND_{name}"] = str(Path(file).expanduser().resolve())
    # The engine runs on one thread a worker; BLAS would start a spinning thread for each core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

    # BentoML's folder for metrics is shared by every server of a user, and emptied as one starts.
    os.environ[RUN_FOLDER] = folder = tempfile.mkdtemp(prefix="evenhand-")
    fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_SH)  # so systemd-tmpfiles leaves it alone
    os.environ[SUPERVISOR] = str(os.getpid())

    configure_logging(settings, "supervisor")
    watchdog = Watchdog(settings, WorkerTable(Path(folder, TABLE), workers=workers), Path(folder))
    atexit.register(_clean_up_and_report, Path(folder), watchdog, settings)
    enable_worker_respawn()
    on_worker_spawn(watchdog.watch)
    persist_in_quitting(watchdog.begin_drain)


@contextmanager
def starting_worker() -> Iterator[Path | None]:
    """Wraps a worker's start, and gives the server's folder. It leaves a failure's cause there."""
    if RUN_FOLDER not in os.environ:
        yield None
        return
    folder, supervisor = Path(os.environ[RUN_FOLDER]), int(os.environ[SUPERVISOR])
    os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(folder)
    threading.Thread(target=_drain_when_orphaned, args=(supervisor,), daemon=True).start()
    try:
        yield folder
    except Exception as error:
        if isinstance(error, BadInput):
            failure = StartFailure(error.message, status=2)
        else:
            failure = StartFailure(f"a worker cannot start.\n{traceback.format_exc().rstrip()}")
        failure.leave_in(folder)
        os._exit(failure.status)


def _clean_up_and_report(folder: Path, watchdog: Watchdog, settings: Settings) -> None:
    watchdog.close()
    shutil.rmtree(folder, ignore_errors=True)
    if failure := watchdog.failure:
        if settings.json_logs:
            logging.getLogger("evenhand").critical(failure.cause)
        else:
            print(f"Error: {failure.cause}", file=sys.stderr, flush=True)
        os._exit(failure.status)


def _drain_when_orphaned(supervisor: int) -> None:
    """Stop this worker once its supervisor is gone, or it would keep the port for ever."""
    while os.getppid() == supervisor:
        time.sleep(0.5)
    os.kill(os.getpid(), signal.SIGTERM)
