"""Open DATA, whichever way it is laid out."""

from collections.abc import Sequence
from pathlib import Path

from monitoring.errors import BadInput
from training.data.dataset import Dataset
from training.data.files import Archive, Folder
from training.data.folders import read_folders


def open_dataset(
    path: Path | str,
    *,
    merge: Path | None = None,
    groups: Sequence[str] = (),
    subject: str | None = None,
) -> Dataset:
    path = Path(path)
    if not path.exists():
        raise BadInput(f"there is no folder or file {path}")
    return read_folders(path, Folder(path) if path.is_dir() else Archive(path))
