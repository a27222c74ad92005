"""Finds the role of each column of a manifest, and reads the cells that a data set needs."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from evenhand.core.categorical import MISSING
from evenhand.core.errors import BadInput
from evenhand.core.groups import group_label
from evenhand.core.log_reader import refuse_conflicting_groups
from evenhand.core.names import name_key
from evenhand.core.tables import Table
from evenhand.training.data.dataset import split_named
from evenhand.training.data.readers import face_sets
from evenhand.training.data.readers.files import kind_of

FILE = ("path", "file", "filename", "file_name", "filepath", "file_path", "subdirectory_filepath")
PATH = (*FILE, "image", "image_path", "audio", "audio_path", "input_id")
TEXT = ("text", "sentence", "comment")
LABEL = ("label", "class", "emotion", "expression", "category", "target")
SPLIT = ("split", "usage", "set", "subset")
SUBJECT = ("subject", "subject_id", "speaker", "speaker_id")
EXPECTED = (*PATH, *TEXT, "pixels", *LABEL, *SPLIT)


@dataclass(frozen=True, slots=True)
class ColumnRequest:
    """The group and subject columns to read from a manifest.

    `groups` and `subject` must be there. Where they are not given, the `usual` ones are read if the
    manifest has them. A `subject` of `""` turns subjects off.
    """

    groups: Sequence[str] = ()
    subject: str | None = None
    usual_groups: Sequence[str] = ()
    usual_subject: str | None = None

    @property
    def required(self) -> list[str]:
        return [*self.groups, *filter(None, [self.subject])]


@dataclass(slots=True)
class ManifestColumns:
    """The cells of one manifest, by role. Each list has an entry for each row."""

    name: str
    item_type: str = "path"
    """`path`, `text` or `pixels`."""
    subject_column: str | None = None
    rows: list[int] = field(default_factory=list)
    items: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    splits: list[int] = field(default_factory=list)
    subjects: list[str] = field(default_factory=list)
    boxes: list[str] = field(default_factory=list)
    groups: dict[str, list[str]] = field(default_factory=dict)


def is_manifest(table: Table) -> bool:
    return bool(table.find(*LABEL) and table.find(*PATH, *TEXT, "pixels"))


def read_columns(
    name: str, chunks: Iterable[Table], request: ColumnRequest, keep_pixels: Callable[[str], str]
) -> ManifestColumns:
    columns, numbered = ManifestColumns(name), tuple[str, ...]()
    for table in chunks:
        label = table.require(*LABEL)
        if not columns.rows:
            columns.item_type = _item_column(table)
        affectnet = table.find("subdirectory_filepath") and table.find("expression")
        if affectnet or (columns.item_type == "pixels" and name_key(label) == "emotion"):
            numbered = face_sets.AFFECTNET if affectnet else face_sets.FER2013
        if affectnet and all(map(table.find, face_sets.BOX_COLUMNS)):
            columns.boxes += map(
                ",".join, zip(*map(table.texts, face_sets.BOX_COLUMNS), strict=True)
            )
        if columns.item_type == "path":
            columns.items += paths_in(table)
        elif columns.item_type == "text":
            columns.items += table.texts(table.require(*TEXT))
        else:
            columns.items += map(keep_pixels, table.texts("pixels"))
        columns.labels += table.texts(label)
        columns.splits += _splits(table)
        subject = _subject(table, request)
        columns.subject_column = columns.subject_column or subject
        columns.subjects += table.texts(subject) if subject else [""] * len(table)
        for attribute, column in _groups(table, request).items():
            cells = columns.groups.setdefault(attribute, [])
            cells += [""] * (len(columns.rows) - len(cells)) + table.texts(column)
        columns.rows += table.rows.tolist()
    columns.labels = face_sets.name_numbered_classes(columns.labels, numbered)
    return columns


def paths_in(table: Table) -> list[str]:
    """With forward slashes, as a folder or a zip names its files."""
    paths = table.texts(table.require(*PATH))
    return [path.replace("\\", "/").removeprefix("./") for path in paths]


def _item_column(table: Table) -> str:
    """Whether the items are `pixels`, `text` or the files at a `path`.

    With both a path and a text, the items are the files if those are pictures or sound: the text is
    then a transcript. Otherwise the path may be merely the text's key.
    """
    if table.find("pixels"):
        return "pixels"
    path, text = table.find(*PATH), table.find(*TEXT)
    if not path and not text:
        raise BadInput(f"{table.origin.name} has no column path, text or pixels; {table.listing()}")
    are_files = path and (not text or {"image", "speech"} & set(map(kind_of, table.texts(path))))
    return "path" if are_files else "text"


def _splits(table: Table) -> list[int]:
    if not (name := table.find(*SPLIT)):
        return [MISSING] * len(table)
    cells = table.texts(name)
    splits = {cell: split_named(cell) if cell else MISSING for cell in dict.fromkeys(cells)}
    known = {cell: split for cell, split in splits.items() if split is not None}
    for cell in splits:
        if cell not in known:
            raise BadInput(
                f"{table.where(cells.index(cell))}: {name} is {cell[:60]!r}, "
                "which is not train, validation or test"
            )
    return [known[cell] for cell in cells]


def _subject(table: Table, request: ColumnRequest) -> str | None:
    if request.subject is not None:
        return table.require(request.subject) if request.subject else None
    return table.find(*filter(None, [request.usual_subject]), *SUBJECT)


def _groups(table: Table, request: ColumnRequest) -> dict[str, str]:
    """Each attribute's column. One called `group_site`, as in a log, is always taken."""
    names = [table.find(f"group_{name}") or table.require(name) for name in request.groups]
    if not names:
        names = list(filter(None, map(table.find, request.usual_groups)))
    names += [name for name in table.names if name_key(name).startswith("group_")]
    refuse_conflicting_groups(table, {(_attribute(name), name): None for name in names})
    return {_attribute(name): name for name in names}


def _attribute(column: str) -> str:
    is_prefixed = name_key(column).startswith("group_")
    return group_label(re.sub(r"(?i)^\s*group[\s_-]+", "", column) if is_prefixed else column)
