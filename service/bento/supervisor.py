"""What BentoML's supervising process must do once, and what ties a worker to it."""

import atexit
import os
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from evenhand.core.errors import BadInput
from evenhand.core.settings import Settings
from evenhand.service.bentoml_internals import enable_worker_respawn

RUN_FOLDER = "_EVENHAND_RUN_FOLDER"
"""Names a folder that lives as long as one server, for what its workers share."""
SUPERVISOR = "_EVENHAND_SUPERVISOR"
"""Its process id. A worker's parent is someone else once the supervisor has been killed."""


def prepare_for_workers(settings: Settings) -> None:
    """Workers inherit this process's environment, but start in the bento's own folder."""
    os.environ["EVENHAND_STATE"] = str(settings.state.expanduser().resolve())
    if file := os.environ.get("EVENHAND_SETTINGS"):
        os.environ["EVENHAND_SETTINGS"] = str(Path(file).resolve())
    # The engine runs on one thread a worker; BLAS would start a spinning thread for each core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

    # BentoML's folder for metrics is shared by every server of a user, and emptied as one starts.
    os.environ[RUN_FOLDER] = folder = tempfile.mkdtemp(prefix="evenhand-")
    os.environ[SUPERVISOR] = str(os.getpid())
    atexit.register(_leave, Path(folder))

    enable_worker_respawn()


@contextmanager
def starting_worker() -> Iterator[Path | None]:
    """Wraps a worker's start, and gives the server's folder.

    If no worker has ever started, a refusal stops the whole server. BentoML would otherwise start
    the same failing worker again every ten seconds, for ever.
    """
    if RUN_FOLDER not in os.environ:
        yield None
        return
    folder, supervisor = Path(os.environ[RUN_FOLDER]), int(os.environ[SUPERVISOR])
    os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(folder)
    threading.Thread(target=_drain_when_orphaned, args=(supervisor,), daemon=True).start()
    try:
        yield folder
    except BadInput as error:
        if (folder / "started").exists():
            raise
        (folder / "refusal").write_text(error.message)
        if os.getppid() == supervisor:
            os.kill(supervisor, signal.SIGTERM)
        os._exit(2)
    (folder / "started").touch()


def _leave(folder: Path) -> None:
    refusal = (folder / "refusal").read_text() if (folder / "refusal").exists() else None
    shutil.rmtree(folder, ignore_errors=True)
    if refusal is not None:
        print(f"Error: {refusal}", file=sys.stderr, flush=True)
        os._exit(2)


def _drain_when_orphaned(supervisor: int) -> None:
    """An orphan would keep the port, and no new server could take it."""
    while os.getppid() == supervisor:
        time.sleep(0.5)
    os.kill(os.getpid(), signal.SIGTERM)
