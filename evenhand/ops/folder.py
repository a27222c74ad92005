"""The folder that `ops` writes, in which a file that its user has edited is left alone.

As a package manager does with configuration files, it records a checksum of each file that it
writes. A file that no longer has its checksum has been edited.
"""

from hashlib import sha256
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from evenhand.core.errors import BadInput
from evenhand.ops.options import Options
from evenhand.ops.shipped import RULES, Files

RECORD = ".evenhand-ops.json"
NEW_SUFFIX = ".new"

type Outcome = Literal["written", "unchanged", "edited", "conflict", "overwritten", "removed"]
"""An `edited` file is kept. So is a `conflict`, whose source has changed too."""


class Record(BaseModel):
    """What the last run was given, and what it wrote."""

    options: Options = Options()
    checksums: dict[str, str] = {}
    token_file: Path | None = None


class OpsFolder:
    """A folder of generated files. With `force`, edits in it are overwritten."""

    def __init__(self, path: Path, *, force: bool) -> None:
        self._path, self._force = path, force
        try:
            self.record = Record.model_validate_json(self._read(RECORD) or b"{}")
        except ValidationError:
            raise BadInput(f"{path / RECORD} is damaged; delete it to start afresh") from None

    def with_edits(self, files: Files) -> Files:
        """These files as the folder will hold them, with any rule files that the user has added."""
        added = (
            f"{RULES.rstrip('/')}/{file.name}"
            for file in sorted((self._path / RULES).glob("*.yml"))
        )
        own = {
            name: self._read(name) or b""
            for name in added
            if name not in files and name not in self.record.checksums
        }
        kept = {name: self._kept(name, content) for name, content in files.items()}
        return (
            files | own | {name: content for name, content in kept.items() if content is not None}
        )

    def write(self, files: Files, options: Options, token_file: Path) -> dict[str, Outcome]:
        """Bring the folder up to date with `files`, and say what became of each."""
        outcomes = {name: self._put(name, content) for name, content in files.items()}
        for name in self.record.checksums.keys() - files.keys():
            inside = (self._path / name).resolve().is_relative_to(self._path.resolve())
            if (
                inside
                and (present := self._read(name)) is not None
                and self._is_ours(name, present)
            ):
                (self._path / name).unlink()
                outcomes[name] = "removed"
        checksums = {name: sha256(content).hexdigest() for name, content in files.items()}
        self.record = Record(options=options, checksums=checksums, token_file=token_file)
        (self._path / RECORD).write_text(self.record.model_dump_json(indent=2) + "\n", "utf-8")
        return outcomes

    def _put(self, name: str, content: bytes) -> Outcome:
        file, proposal = self._path / name, self._path / (name + NEW_SUFFIX)
        if self._kept(name, content) is not None:
            if self._is_ours(name, content):
                return "conflict" if proposal.exists() else "edited"
            proposal.write_bytes(content)
            return "conflict"
        present = self._read(name)
        if self._read(name + NEW_SUFFIX) == content:
            proposal.unlink()
        if present == content:
            return "unchanged"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
        return "written" if present is None or self._is_ours(name, present) else "overwritten"

    def _kept(self, name: str, content: bytes) -> bytes | None:
        """What the user has made of a file, if that is to stay in place of `content`."""
        present = self._read(name)
        if self._force or present is None or present == content or self._is_ours(name, present):
            return None
        return present

    def _is_ours(self, name: str, content: bytes) -> bool:
        return self.record.checksums.get(name) == sha256(content).hexdigest()

    def _read(self, name: str) -> bytes | None:
        try:
            return (self._path / name).read_bytes()
        except FileNotFoundError:
            return None
