"""The state folder, and the file locks and atomic writes used in it."""

import fcntl
import os
import secrets
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from evenhand.core.errors import BadInput
from evenhand.core.settings import Settings

FORMAT = 1
"""The version of the format of every file in the folder, and of every entry in Redis."""


def require_format(found: bytes, *, of: str) -> None:
    if found.strip() != b"%d" % FORMAT:
        raise BadInput(
            f"{of} has ledger format {found[:20].decode(errors='replace').strip()}, and this"
            f" release reads format {FORMAT}: upgrade Evenhand, or start from an empty one"
        )


class StateFolder:
    """The paths in the state folder, which it creates if need be.

    Everything in the folder is private to its owner.
    """

    def __init__(self, settings: Settings) -> None:
        root = settings.state.expanduser().resolve()
        # Journals bound for Redis must not be read, and then deleted, by a monitor without it.
        self.path = root / "redis" if settings.redis_url else root
        self.journals = self.path / "journals"
        self.database = self.path / "ledger.sqlite"
        self.socket = self.path / "monitor.socket"
        self.snapshot = self.path / "snapshot.json"
        self.mirror = self.path / "mirror.json"
        """A copy of the snapshot that a monitor elsewhere put in Redis."""
        with using(root):
            for folder in (root, self.path, self.journals):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            found = create_once(self.path / "format", lambda: b"%d\n" % FORMAT)
            require_format(found, of=f"the state folder {root}")
            self.secret = create_once(self.path / "secret", lambda: secrets.token_bytes(32))

    def open_lock(self, name: str) -> int:
        return open_lock(self.path, name)


@contextmanager
def using(root: Path) -> Iterator[None]:
    """Turns a failure of the file system into an error that names the state folder."""
    try:
        yield
    except OSError as error:
        raise BadInput(f"the state folder {root} cannot be used: {error.strerror}") from None


def open_lock(folder: Path, name: str) -> int:
    return os.open(folder / f"{name}.lock", os.O_RDWR | os.O_CREAT, 0o600)


def create_once(path: Path, content: Callable[[], bytes]) -> bytes:
    """A file's content, which the first of any processes to ask writes."""
    lock = open_lock(path.parent, "setup")
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            write_atomically(path, content(), sync=True)
        return path.read_bytes()
    finally:
        os.close(lock)


def try_lock(descriptor: int) -> bool:
    """Take a file's lock if it is free. The kernel frees it when its holder dies."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def sync_folder(path: Path) -> None:
    """Sync a folder's entries. Without that, a new file may not survive a loss of power."""
    folder = os.open(path, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def write_atomically(path: Path, content: bytes, *, sync: bool = False) -> None:
    """Replace a file so that readers see the old content or the new, never a part."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f"{path.name}.", suffix=".draft")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            if sync:
                file.flush()
                os.fsync(descriptor)
        Path(draft).replace(path)
        if sync:
            sync_folder(path.parent)
    except OSError:
        Path(draft).unlink(missing_ok=True)
        raise
