"""The tokens that a server makes when it is given none, and how its owner's programs find them.

They are files in the state folder. While a server listens, it holds a lock on a note that gives
their path for its port. A client sends the token only to a port whose note is locked, so it never
reaches whatever takes that port next.
"""

import contextlib
import ipaddress
import os
import secrets
import tempfile
import time
from pathlib import Path

from evenhand.core.errors import BadInput

DEFAULT_STATE = Path("~/.local/state/evenhand")
TOKEN_FILE, READ_TOKEN_FILE = "token", "read-token"
NOTES = Path("~/.cache/evenhand/servers")
NOTE_SECONDS = 86_400
"""After this long, the note of a server that has stopped is deleted."""


def stored_tokens(state: Path) -> tuple[str, str]:
    """A state folder's token and read token, which are made if need be."""
    state = state.expanduser()
    try:
        state.mkdir(mode=0o700, parents=True, exist_ok=True)
        return _stored(state / TOKEN_FILE), _stored(state / READ_TOKEN_FILE)
    except OSError as error:
        raise BadInput(f"the state folder {state} cannot be used: {error.strerror}") from None


def publish_token(state: Path, port: int) -> None:
    """Let this user's clients find the folder's token for a port, while this process lives."""
    import fcntl

    with contextlib.suppress(OSError, RuntimeError):  # there may be no home to write to
        (notes := NOTES.expanduser()).mkdir(mode=0o700, parents=True, exist_ok=True)
        own = os.open(notes / str(port), os.O_WRONLY | os.O_CREAT, 0o600)
        fcntl.flock(own, fcntl.LOCK_SH)
        os.truncate(own, os.write(own, bytes(state.expanduser().resolve() / TOKEN_FILE)))
        for note in notes.iterdir():
            if note.stat().st_mtime < time.time() - NOTE_SECONDS and not _is_held(note):
                note.unlink()


def local_token(host: str, port: int) -> str | None:
    """The stored token of this user's server at this address, if one runs on this machine."""
    with contextlib.suppress(OSError, RuntimeError, ValueError):
        if is_loopback(host) and _is_held(note := NOTES.expanduser() / str(port)):
            return Path(os.fsdecode(note.read_bytes())).read_text().strip()
    return None


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _stored(path: Path) -> str:
    if not path.exists():
        # Of workers that start together, only the first can make the link.
        with tempfile.NamedTemporaryFile("w", dir=path.parent, suffix=".draft") as draft:
            print(secrets.token_hex(24), file=draft, flush=True)
            os.fsync(draft)
            with contextlib.suppress(FileExistsError):
                os.link(draft.name, path)
    token = path.read_text(errors="replace").strip()
    if not (token and token.isascii() and token.isprintable()):
        raise BadInput(f"{path} holds no token; delete it, and a new one is made")
    return token


def _is_held(note: Path) -> bool:
    with note.open("rb") as file:
        import fcntl  # not on Windows, where no server runs and so there is no note

        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
