"""A data set from one or more manifests: tables with an item and its label in each row."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from evenhand.core.categorical import MISSING, Categorical
from evenhand.core.errors import BadInput
from evenhand.core.groups import group_label
from evenhand.core.tables import Table
from evenhand.training.data.dataset import Dataset, Kind, encode
from evenhand.training.data.readers import published
from evenhand.training.data.readers.files import kind_of
from evenhand.training.data.readers.manifest_columns import Sheet, Wanted, read_sheet
from evenhand.training.data.readers.manifest_root import Home, find_home

SOUND_MAGIC = (b"fLaC", b"OggS", b"ID3", b"\xff\xfb", b"\xff\xf3")


@dataclass(frozen=True, slots=True)
class Listing:
    """A manifest that is yet to be read."""

    name: str
    pieces: Iterable[Table]
    beside: Home
    split: int = MISSING
    """The split that the file's own name gives."""


def read_manifests(source: Path, listings: Sequence[Listing], wanted: Wanted) -> Dataset:
    pixels = published.Pixels()
    sheets = [read_sheet(one.name, one.pieces, wanted, pixels.add) for one in listings]
    if len({sheet.holds for sheet in sheets}) > 1:
        raise BadInput(f"the manifests in {source} do not all hold the same kind of item")
    holds, notes = sheets[0].holds, []
    names = [name for sheet in sheets for name in sheet.labels]
    labelled = np.array(list(map(bool, names)), bool)
    if not labelled.any():
        raise BadInput(f"{source} has no row with a label")
    if unlabelled := (~labelled).sum():
        notes.append(f"Left out {unlabelled:,} row(s) that name no class.")
    classes, codes = encode([name for name in names if name])
    labels = np.zeros(len(names), np.int32)
    labels[labelled] = codes

    load: Callable[[str], bytes]
    items = [item for sheet in sheets for item in sheet.items]
    if holds == "path":
        homes = [_home(sheet, one.beside) for sheet, one in zip(sheets, listings, strict=True)]
        notes += {
            f"The files are in {home}.": None
            for home, one in zip(homes, listings, strict=True)
            if str(home) != str(one.beside)
        }
        paths, load = items, _loader(homes)
        keys = [
            f"{number} {sheet.boxes[row] if sheet.boxes else ''}\n{path}"
            for number, sheet in enumerate(sheets)
            for row, path in enumerate(sheet.items)
        ]
        kind = _kind(paths, keys, load)
    else:
        paths = [f"{sheet.name}, row {row}" for sheet in sheets for row in sheet.rows]
        keys = items
        kind, load = ("text", str.encode) if holds == "text" else ("image", pixels.read)

    subject = next((sheet.subject_column for sheet in sheets if sheet.subject_column), None)
    subjects = _column([cell for sheet in sheets for cell in sheet.subjects], str.casefold)
    if subjects.values and wanted.subject is None:
        notes.append(f"Rows with the same {subject} count as one subject; --subject '' undoes it.")
    splits = [
        one.split if split == MISSING else split
        for sheet, one in zip(sheets, listings, strict=True)
        for split in sheet.splits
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
        groups=_groups(sheets),
        subjects=subjects if subjects.values else None,
        subject_column=subject if subjects.values else None,
        notes=tuple(notes),
    )
    return dataset[labelled]


def _home(sheet: Sheet, beside: Home) -> Home:
    paths = [path for path in sheet.items if path]
    return find_home(sheet.name, paths, beside) if paths else beside


def _loader(homes: list[Home]) -> Callable[[str], bytes]:
    """A key is the manifest's number and any box, and on a second line the path."""

    def load(key: str) -> bytes:
        head, _, path = key.partition("\n")
        number, _, box = head.partition(" ")
        data = homes[int(number)].read(path)
        return published.crop(data, box.split(",")) if box else data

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


def _groups(sheets: list[Sheet]) -> dict[str, Categorical]:
    groups = {}
    for attribute in dict.fromkeys(name for sheet in sheets for name in sheet.groups):
        cells: list[str] = []
        for sheet in sheets:
            given = sheet.groups.get(attribute, [])
            cells += given + [""] * (len(sheet.rows) - len(given))
        groups[attribute] = _column(cells, group_label)
    return groups


def _column(cells: list[str], clean: Callable[[str], str]) -> Categorical:
    written = Categorical.of(cells)
    cleaned = Categorical.of([*map(clean, written.values), None])
    return Categorical(cleaned.codes[written.codes], cleaned.values)
