"""Opens a data set: works out how it is laid out, and hands it to the reader for that."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from evenhand.core.categorical import MISSING
from evenhand.core.errors import BadInput
from evenhand.core.groups import merge_equal_groups
from evenhand.core.names import class_key, name_key
from evenhand.core.tables import Table, stream_table
from evenhand.training.data.class_names import note_respellings, unify_spellings
from evenhand.training.data.dataset import Dataset, split_named
from evenhand.training.data.readers.files import (
    TABLE_SUFFIXES,
    FileSource,
    FolderSource,
    ZipSource,
    kind_of,
)
from evenhand.training.data.readers.folders import read_folders
from evenhand.training.data.readers.join import join
from evenhand.training.data.readers.manifest_columns import EXPECTED, ColumnRequest, is_manifest
from evenhand.training.data.readers.manifest_root import ManifestRoot
from evenhand.training.data.readers.manifests import ManifestFile, read_manifests
from evenhand.training.data.readers.merge import merge_by_file

MAX_PACKED_TABLE_BYTES = 2**30
MAX_TABLES = 20


def open_dataset(
    data: Path | str | Sequence[Path],
    *,
    merge: Path | None = None,
    groups: Sequence[str] = (),
    subject: str | None = None,
    usual_groups: Sequence[str] = (),
    usual_subject: str | None = None,
    keep_spellings: bool = False,
) -> Dataset:
    """A manifest, or a folder or zip that holds class folders or manifests; or several, as one.

    `groups` and `subject` name columns that must be there. The `usual` ones are optional.
    Classes with equal names become one, unless the caller matches them itself and asks to
    `keep_spellings`.
    """
    paths = [Path(data)] if isinstance(data, str | Path) else data
    request = ColumnRequest(groups, subject, usual_groups, usual_subject)
    parts = [_open(paths[0], request)] if len(paths) == 1 else _open_each(paths, request)
    written = [name for part in parts for name in part.classes]
    parts = parts if keep_spellings else list(map(unify_spellings, parts))
    dataset = parts[0] if len(parts) == 1 else join(parts)
    dataset = dataset if keep_spellings else note_respellings(unify_spellings(dataset), written)
    dataset = replace(dataset, groups=merge_equal_groups(dataset.groups))
    return merge_by_file(dataset, merge) if merge else dataset


def _open_each(paths: Sequence[Path], request: ColumnRequest) -> list[Dataset]:
    """A column that was asked for need be in only one of them."""
    optional = ColumnRequest(
        subject="" if request.subject == "" else None,
        usual_groups=request.groups or request.usual_groups,
        usual_subject=request.subject or request.usual_subject,
    )
    parts = [_open(path, optional) for path in paths]
    found = {name_key(name) for part in parts for name in (*part.groups, part.subject_column or "")}
    for name in request.required:
        if found.isdisjoint({name_key(name), name_key(name).removeprefix("group_")}):
            raise BadInput(f"none of {', '.join(map(str, paths))} has a column {name}")
    return parts


def _open(path: Path, request: ColumnRequest) -> Dataset:
    if not path.exists():
        raise BadInput(f"there is no folder or file {path}")
    if path.is_dir():
        return _open_files(path, FolderSource(path), request)
    if path.suffix.lower() == ".zip":
        return _open_files(path, ZipSource(path), request)
    if path.suffix.lower() in (".tar", ".tgz", ".7z", ".rar") or ".tar" in path.suffixes[-2:]:
        raise BadInput(f"{path} is an archive but not a zip: unpack it, and give the folder")
    if kind_of(path.name) in ("image", "speech"):
        raise BadInput(f"{path} is one item: give a folder or zip of class folders, or a manifest")
    manifest = ManifestFile(
        path.name, stream_table(path, expect=EXPECTED), ManifestRoot(FolderSource(path.parent))
    )
    return read_manifests(path, [manifest], request)


def _open_files(source: Path, files: FileSource, request: ColumnRequest) -> Dataset:
    """A manifest by name comes first, then class folders, then the one table that could be one."""
    names = files.names()
    tables = [PurePosixPath(name) for name in names if name.lower().endswith(TABLE_SUFFIXES)]
    tables = [table for table in tables if len(table.parts) <= 3]
    if chosen := _manifests_by_name(files, tables):
        return _read_tables(source, files, names, chosen, request)
    others = [table for table in tables[:MAX_TABLES] if _is_manifest(files, table)]
    try:
        dataset = read_folders(source, files, names)
    except BadInput:
        if not others:
            raise
    else:
        if request.required and not others:
            raise BadInput(f"{source} has no manifest, and so no column {request.required[0]}")
        if not others or (len(set(map(class_key, dataset.classes))) > 1 and not request.required):
            return dataset
    if len(others) > 1:
        raise BadInput(f"{source} holds both {others[0]} and {others[1]}: give one of them as DATA")
    return _read_tables(source, files, names, others, request)


def _manifests_by_name(files: FileSource, tables: list[PurePosixPath]) -> list[PurePosixPath]:
    """`manifest.csv`, one in each split's folder, or tables named after splits."""
    manifests = [
        table
        for table in tables
        if table.stem.lower() == "manifest"
        or (table.stem.lower() == "metadata" and _is_manifest(files, table))
    ]
    chosen = manifests or [
        table for table in tables if _split(table) != MISSING and _is_manifest(files, table)
    ]
    depth = min((len(table.parts) for table in chosen), default=0)
    return [table for table in chosen if len(table.parts) == depth]


def _read_tables(
    source: Path,
    files: FileSource,
    names: list[str],
    tables: list[PurePosixPath],
    request: ColumnRequest,
) -> Dataset:
    manifests = [
        ManifestFile(
            str(table),
            _chunks(files, table),
            ManifestRoot(files, str(table).removesuffix(table.name)),
            _split(table),
        )
        for table in tables
    ]
    dataset = read_manifests(source, manifests, request)
    present = sum(kind_of(name) == dataset.kind for name in names)
    if dataset.kind == "text" or present <= len(dataset):
        return dataset
    note = f"{', '.join(map(str, tables))} gives a class to {len(dataset):,} of {present:,} files."
    return replace(dataset, notes=(*dataset.notes, note))


def _split(table: PurePosixPath) -> int:
    splits = map(split_named, (table.stem, table.parent.name))
    return next((split for split in splits if split is not None), MISSING)


def _chunks(files: FileSource, table: PurePosixPath) -> Iterator[Table]:
    packed = isinstance(files, ZipSource)
    source = files.read(str(table), limit=MAX_PACKED_TABLE_BYTES) if packed else files.root / table
    return stream_table(source, expect=EXPECTED, name=str(files.root / table))


def _is_manifest(files: FileSource, table: PurePosixPath) -> bool:
    try:
        return is_manifest(next(_chunks(files, table)))
    except BadInput:
        return False
