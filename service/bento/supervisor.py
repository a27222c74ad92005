"""Set-up in BentoML's supervisor process, and each worker's link to that process."""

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
from evenhand.core.settings import SECRETS, Settings
from evenhand.service.bentoml_internals import enable_worker_respawn, persist_in_quitting

RUN_FOLDER = "_EVENHAND_RUN_FOLDER"
"""The variable that names a folder for what workers share, which lives as long as the server."""
SUPERVISOR = "_EVENHAND_SUPERVISOR"
"""The variable that holds the supervisor's process id, by which a worker sees it was orphaned."""


def prepare_for_workers(settings: Settings) -> None:
    """Run once in the supervisor, to set the environment that its workers inherit.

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
    os.environ[SUPERVISOR] = str(os.getpid())
    atexit.register(_clean_up_and_report, Path(folder))

    enable_worker_respawn()
    persist_in_quitting()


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


def _clean_up_and_report(folder: Path) -> None:
    refusal = (folder / "refusal").read_text() if (folder / "refusal").exists() else None
    shutil.rmtree(folder, ignore_errors=True)
    if refusal is not None:
        print(f"Error: {refusal}", file=sys.stderr, flush=True)
        os._exit(2)


def _drain_when_orphaned(supervisor: int) -> None:
    """Stop this worker once its supervisor is gone, or it would keep the port for ever."""
    while os.getppid() == supervisor:
        time.sleep(0.5)
    os.kill(os.getpid(), signal.SIGTERM)
