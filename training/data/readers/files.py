"""The files of a folder or a zip, behind one interface.

A zip is read in place and never unpacked, so no name in it can write anywhere.
"""

import os
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from evenhand.core.errors import BadInput, TooLarge, Unreadable
from evenhand.training.data.dataset import Kind

MAX_FILE_BYTES = 256 * 2**20
TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet")
JUNK = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "__pycache__"}
SUFFIXES: dict[Kind, str] = {
    "image": "jpg jpeg jpe jfif png webp bmp tif tiff gif heic heif avif pgm ppm",
    "speech": "wav flac ogg oga opus mp3",
    "text": "txt",
}
KIND_OF_SUFFIX = {suffix: kind for kind, names in SUFFIXES.items() for suffix in names.split()}


class FileSource(Protocol):
    """Lists and reads the files under one root, which is a folder or a zip.

    A name that differs from a file's only in letter case finds it, as it does on Windows.
    """

    root: Path

    def names(self) -> list[str]:
        """Every file that is not junk, sorted, with `/` between folders."""

    def folders(self, prefix: str) -> list[str]:
        """Those directly inside `prefix`, which is empty or ends in `/`."""

    def has(self, name: str) -> bool: ...

    def read(self, name: str, *, limit: int = MAX_FILE_BYTES) -> bytes: ...


def kind_of(name: str) -> Kind | None:
    return KIND_OF_SUFFIX.get(name.rpartition(".")[2].lower())


def is_junk(part: str) -> bool:
    """Whether a file or folder of this name was left by an operating system or an editor."""
    return part.startswith((".", "~$")) or part.lower() in JUNK


class FolderSource:
    """A `FileSource` for a folder on disk."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._listings: dict[Path, dict[str, str]] = {}

    def names(self) -> list[str]:
        return sorted(self._walk(self.root, "", frozenset()))

    def folders(self, prefix: str) -> list[str]:
        inside = (self.root / prefix).glob("*/")
        return sorted(folder.name for folder in inside if not is_junk(folder.name))

    def has(self, name: str) -> bool:
        return self._find(name) is not None

    def read(self, name: str, *, limit: int = MAX_FILE_BYTES) -> bytes:
        if (file := self._find(name)) is None:
            raise Unreadable("there is no such file")
        try:
            _check_size(file.stat().st_size, limit)
            return file.read_bytes()
        except OSError as error:
            raise Unreadable(f"the file cannot be read: {error.strerror}") from None

    def _find(self, name: str) -> Path | None:
        with suppress(OSError, ValueError):
            if (file := self.root / name).is_file():
                return file
            file = self.root
            for part in name.split("/"):
                if file not in self._listings:
                    self._listings[file] = {_folded(e.name): e.name for e in file.iterdir()}
                file /= self._listings[file].get(_folded(part), part)
            if file.is_file():
                return file
        return None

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


class ZipSource:
    """A `FileSource` for the members of a zip."""

    def __init__(self, path: Path) -> None:
        self.root = path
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
        self._by_folded = {_folded(name): member for name, member in self.members.items()}

    def names(self) -> list[str]:
        return sorted(self.members)

    def folders(self, prefix: str) -> list[str]:
        inside = (name.removeprefix(prefix) for name in self.members if name.startswith(prefix))
        return sorted({name.partition("/")[0] for name in inside if "/" in name})

    def has(self, name: str) -> bool:
        return _folded(name) in self._by_folded

    def read(self, name: str, *, limit: int = MAX_FILE_BYTES) -> bytes:
        if not (member := self.members.get(name) or self._by_folded.get(_folded(name))):
            raise Unreadable("the zip has no such file")
        _check_size(member.file_size, limit)
        try:
            with self.zip.open(member) as file:
                return file.read(member.file_size)  # no more than it declares
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
            raise Unreadable(f"the file cannot be unpacked: {error}") from None


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise TooLarge(f"the file has {size:,} bytes; the limit is {limit:,}")
