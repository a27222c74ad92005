"""The state folder, and the file locks and atomic writes used in it."""

import fcntl
import logging
import os
import secrets
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from zlib import crc32

from evenhand.core.errors import BadInput
from evenhand.core.local_tokens import READ_TOKEN_FILE, TOKEN_FILE
from evenhand.core.settings import Settings

logger = logging.getLogger("evenhand")

SECRET_BYTES = 32
KEPT_FILES = ("format", "secret", "secret.copy", "ring", "owners", TOKEN_FILE, READ_TOKEN_FILE)
"""The small files that are written once, and that a restored folder cannot do without."""
FORMAT = 1
"""The version of the format of every file in the folder, and of every entry in Redis."""


def require_format(found: bytes, *, of: str) -> None:
    if not found.strip().isdigit():
        raise BadInput(f"{of} has a damaged `format`, which should read {FORMAT}")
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
        self.rotation = self.path / "rotate"
        """While this exists, workers finish their journals' segments at once."""
        self._kept: dict[Path, bytes] = {}
        self._folders = dict.fromkeys(
            (root.parent,) * root.name.startswith("model-") + (root, self.path)
        )
        with using(root):
            for folder in (root, self.path, self.journals):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            found = create_once(self.path / "format", lambda: b"%d\n" % FORMAT)
            require_format(found, of=f"the state folder {root}")
            self.secret = _secret(self.path)
            self.put_back()

    def put_back(self) -> None:
        """Remember the `KEPT_FILES`, and restore the folder with them if it has been deleted."""
        if self._kept and not ((self.path / "format").exists() and self.journals.exists()):
            logger.error("The state folder was deleted while in use, and is being put back")
            for folder in (*self._folders, self.journals):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            for path, content in reversed(self._kept.items()):
                create_once(path, partial(bytes, content))
        for path in (folder / name for folder in self._folders for name in KEPT_FILES):
            with suppress(FileNotFoundError):
                self._kept[path] = path.read_bytes()

    def open_lock(self, name: str) -> int:
        return open_lock(self.path, name)


def read_secret(folder: Path) -> bytes | None:
    """The secret from its copy, which has a checksum, or else from its own file."""
    with suppress(FileNotFoundError):
        copy = (folder / "secret.copy").read_bytes()
        if copy == _with_checksum(copy[:SECRET_BYTES]) and len(copy) > SECRET_BYTES:
            return copy[:SECRET_BYTES]
    with suppress(FileNotFoundError):
        if len(secret := (folder / "secret").read_bytes()) == SECRET_BYTES:
            return secret
    return None


def _secret(folder: Path) -> bytes:
    """Make the secret if there is none, and mend either of its files from the other."""
    stored = create_once(folder / "secret", lambda: read_secret(folder) or _new_secret(folder))
    if (secret := read_secret(folder)) is None:
        raise BadInput(
            f"{folder / 'secret'} is damaged. Restore it from a backup; or delete it, and then"
            " earlier predictions can be labelled only by their input ids"
        )
    if stored != secret:
        logger.error("The file `secret` was damaged, and has been restored from its copy")
        write_atomically(folder / "secret", secret, sync=True)
    with suppress(OSError):  # a full disk must not stop the server
        copy = folder / "secret.copy"
        if create_once(copy, lambda: _with_checksum(secret)) != _with_checksum(secret):
            write_atomically(copy, _with_checksum(secret), sync=True)
    return secret


def _new_secret(folder: Path) -> bytes:
    if (folder / "ledger.sqlite").exists():
        logger.error("The file `secret` is gone, so earlier predictions' ids are now unknown")
    return secrets.token_bytes(SECRET_BYTES)


def _with_checksum(content: bytes) -> bytes:
    return content + crc32(content).to_bytes(4)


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
