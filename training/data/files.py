"""The files of a folder or a zip, behind one interface.

A zip is read in place and never unpacked, so no name in it can write anywhere.
"""

import os
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from monitoring.errors import BadInput, TooLarge, Unreadable
from training.data.dataset import Kind

MAX_FILE_BYTES = 256 * 2**20
JUNK = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "__pycache__"}
SUFFIXES: dict[Kind, str] = {
    "image": "jpg jpeg jpe jfif png webp bmp tif tiff gif heic heif avif pgm ppm",
    "speech": "wav flac ogg oga opus mp3",
    "text": "txt",
}
KIND_OF_SUFFIX = {suffix: kind for kind, names in SUFFIXES.items() for suffix in names.split()}


class Files(Protocol):
    def names(self) -> list[str]:
        """Every file that is not junk, sorted, with `/` between folders."""

    def has(self, name: str) -> bool: ...

    def read(self, name: str) -> bytes: ...


def kind_of(name: str) -> Kind | None:
    return KIND_OF_SUFFIX.get(name.rpartition(".")[2].lower())


def is_junk(part: str) -> bool:
    """Whether a file or folder of this name was left by an operating system or an editor."""
    return part.startswith((".", "~$")) or part.lower() in JUNK


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root

    def names(self) -> list[str]:
        return sorted(self._walk(self.root, "", frozenset()))

    def has(self, name: str) -> bool:
        return os.path.isfile(self.root / name)  # noqa: PTH113 (false for a name too long)

    def read(self, name: str) -> bytes:
        file = self.root / name
        try:
            _check_size(file.stat().st_size)
            return file.read_bytes()
        except OSError as error:
            raise Unreadable(f"the file cannot be read: {error.strerror}") from None

    def _walk(self, folder: Path, prefix: str, above: frozenset[Path]) -> Iterator[str]:
        """Follows links, as data sets are often put together from them, but not in a circle."""
        real = folder.resolve()
        if real in above:
            return
        try:
            entries = [entry for entry in os.scandir(folder) if not is_junk(entry.name)]
        except OSError as error:
            raise BadInput(f"{folder} cannot be read: {error.strerror}") from None
        for entry in entries:
            if entry.is_dir():
                yield from self._walk(Path(entry), f"{prefix}{entry.name}/", above | {real})
            elif entry.is_file() or entry.is_symlink():
                yield prefix + entry.name


class Archive:
    def __init__(self, path: Path) -> None:
        try:
            self.zip = zipfile.ZipFile(path)
        except (zipfile.BadZipFile, NotImplementedError, OSError) as error:
            raise BadInput(f"{path} cannot be read as a zip: {error}") from None
        self.members: dict[str, zipfile.ZipInfo] = {}
        for member in self.zip.infolist():
            name = member.filename.replace("\\", "/").removeprefix("./")
            parts = name.split("/")
            if name.startswith("/") or ".." in parts:
                raise BadInput(f"{path} holds {name!r}, which points outside the zip")
            if parts[-1] and not any(map(is_junk, parts)):
                self.members[name] = member

    def names(self) -> list[str]:
        return sorted(self.members)

    def has(self, name: str) -> bool:
        return name in self.members

    def read(self, name: str) -> bytes:
        if name not in self.members:
            raise Unreadable("the zip has no such file")
        member = self.members[name]
        _check_size(member.file_size)
        try:
            with self.zip.open(member) as file:
                return file.read(member.file_size)  # no more than it declares
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
            raise Unreadable(f"the file cannot be unpacked: {error}") from None


def _check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise TooLarge(f"the file has {size:,} bytes; the limit is {MAX_FILE_BYTES:,}")
