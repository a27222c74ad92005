"""Reads a data set from manifests: tables with an item and its label in each row."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from evenhand.core.categorical import MISSING, Categorical
from evenhand.core.errors import BadInput
from evenhand.core.groups import group_label
from evenhand.core.tables import Table
from evenhand.training.data.dataset import Dataset, Kind, encode_labels
from evenhand.training.data.readers import face_sets
from evenhand.training.data.readers.files import kind_of
from evenhand.training.data.readers.manifest_columns import (
    ColumnRequest,
    ManifestColumns,
    read_columns,
)
from evenhand.training.data.readers.manifest_root import ManifestRoot, find_root

SOUND_MAGIC = (b"fLaC", b"OggS", b"ID3", b"\xff\xfb", b"\xff\xf3")


@dataclass(frozen=True, slots=True)
class ManifestFile:
    """A manifest that is yet to be read, and the folder that it lies in."""

    name: str
    chunks: Iterable[Table]
    folder: ManifestRoot
    split: int = MISSING
    """The split that the file's own name gives."""


def read_manifests(
    source: Path, manifests: Sequence[ManifestFile], request: ColumnRequest
) -> Dataset:
    pixels = face_sets.PixelCells()
    tables = [read_columns(one.name, one.chunks, request, pixels.add) for one in manifests]
    if len({columns.item_type for columns in tables}) > 1:
        raise BadInput(f"the manifests in {source} do not all hold the same kind of item")
    item_type, notes = tables[0].item_type, []
    names = [name for columns in tables for name in columns.labels]
    labelled = np.array(list(map(bool, names)), bool)
    if not labelled.any():
        raise BadInput(f"{source} has no row with a label")
    if unlabelled := (~labelled).sum():
        notes.append(f"Left out {unlabelled:,} row(s) that name no class.")
    classes, codes = encode_labels([name for name in names if name])
    labels = np.zeros(len(names), np.int32)
    labels[labelled] = codes

    load: Callable[[str], bytes]
    items = [item for columns in tables for item in columns.items]
    if item_type == "path":
        roots = [_root(columns, one.folder) for columns, one in zip(tables, manifests, strict=True)]
        notes += {
            f"The files are in {root}.": None
            for root, one in zip(roots, manifests, strict=True)
            if str(root) != str(one.folder)
        }
        paths, load = items, _loader(roots)
        keys = [
            f"{number} {columns.boxes[row] if columns.boxes else ''}\n{path}"
            for number, columns in enumerate(tables)
            for row, path in enumerate(columns.items)
        ]
        kind = _kind(paths, keys, load)
    else:
        paths = [f"{columns.name}, row {row}" for columns in tables for row in columns.rows]
        keys = items
        kind, load = ("text", str.encode) if item_type == "text" else ("image", pixels.read)

    subject = next((columns.subject_column for columns in tables if columns.subject_column), None)
    subjects = _column([cell for columns in tables for cell in columns.subjects], str.casefold)
    if subjects.values and request.subject is None:
        notes.append(f"Rows with the same {subject} count as one subject; --subject '' undoes it.")
    splits = [
        one.split if split == MISSING else split
        for columns, one in zip(tables, manifests, strict=True)
        for split in columns.splits
    ]
    dataset = Dataset(
        source=source,
        kind=kind,
        classes=classes,
        labels=labels,
        splits=np.array(splits, np.int8),
        paths=np.array(paths, object),
        keys=np.array(keys, object),
        load=load,
        groups=_groups(tables),
        subjects=subjects if subjects.values else None,
        subject_column=subject if subjects.values else None,
        notes=tuple(notes),
    )
    return dataset[labelled]


def _root(columns: ManifestColumns, folder: ManifestRoot) -> ManifestRoot:
    paths = [path for path in columns.items if path]
    return find_root(columns.name, paths, folder) if paths else folder


def _loader(roots: list[ManifestRoot]) -> Callable[[str], bytes]:
    """A key is the manifest's number and any box, and on a second line the path."""

    def load(key: str) -> bytes:
        head, _, path = key.partition("\n")
        number, _, box = head.partition(" ")
        data = roots[int(number)].read(path)
        return face_sets.crop(data, box.split(",")) if box else data

    return load


def _kind(paths: list[str], keys: list[str], load: Callable[[str], bytes]) -> Kind:
    """By the files' names or, as callers' input ids may have no suffix, by their first bytes."""
    if kinds := Counter(filter(None, map(kind_of, paths))):
        return kinds.most_common(1)[0][0]
    for key in keys:
        try:
            data = load(key)
        except BadInput:
            continue
        return "speech" if data.startswith(SOUND_MAGIC) or data[8:12] == b"WAVE" else "image"
    return "image"


def _groups(tables: list[ManifestColumns]) -> dict[str, Categorical]:
    groups = {}
    for attribute in dict.fromkeys(name for columns in tables for name in columns.groups):
        cells: list[str] = []
        for columns in tables:
            given = columns.groups.get(attribute, [])
            cells += given + [""] * (len(columns.rows) - len(given))
        groups[attribute] = _column(cells, group_label)
    return groups


def _column(cells: list[str], clean: Callable[[str], str]) -> Categorical:
    written = Categorical.of(cells)
    cleaned = Categorical.of([*map(clean, written.values), None])
    return Categorical(cleaned.codes[written.codes], cleaned.values)
