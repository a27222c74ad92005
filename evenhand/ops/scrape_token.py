"""Finds the file from which a Prometheus on this machine can read the server's read token."""

import os
from pathlib import Path
from typing import NamedTuple

from evenhand.core.local_tokens import READ_TOKEN_FILE, stored_tokens
from evenhand.core.settings import Settings


class TokenFile(NamedTuple):
    """The file, and what its user has yet to know or do."""

    path: Path
    note: str = ""


def read_token_file(settings: Settings, folder: Path, *, earlier: Path | None) -> TokenFile:
    """The file that the server reads too, if there is one, or else a copy in `folder`.

    It never holds the token that can write. With no read token given, an `earlier` file stays.
    """
    if named := os.environ.get("EVENHAND_READ_TOKEN_FILE"):
        return TokenFile(Path(named).expanduser().absolute())
    if settings.read_token:
        copy = _write_secret(folder / "secrets", settings.read_token.get_secret_value())
        return TokenFile(copy, f"{copy} now holds the read token. Git is told to ignore it.")
    if earlier and earlier.exists() and not settings.token:
        return TokenFile(earlier)
    stored_tokens(settings.state)
    stored = settings.state.expanduser().absolute() / READ_TOKEN_FILE
    if settings.token:
        note = f"The server has no read token. Start it with EVENHAND_READ_TOKEN_FILE={stored}"
        return TokenFile(stored, note)
    return TokenFile(stored)


def _write_secret(folder: Path, token: str) -> Path:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (folder / ".gitignore").open("a+") as ignored:
        ignored.seek(0)
        if READ_TOKEN_FILE not in ignored.read().split():
            ignored.write(f"\n{READ_TOKEN_FILE}\n")
    (file := folder / READ_TOKEN_FILE).touch()
    file.chmod(0o600)
    file.write_text(f"{token.strip()}\n")
    return file
