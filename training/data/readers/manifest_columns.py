"""The cells that a data set needs from one manifest."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from evenhand.core.categorical import MISSING
from evenhand.core.errors import BadInput
from evenhand.core.groups import group_label
from evenhand.core.names import name_key
from evenhand.core.tables import Table
from evenhand.training.data.dataset import split_named
from evenhand.training.data.readers import published
from evenhand.training.data.readers.files import kind_of

FILE = ("path", "file", "filename", "file_name", "filepath", "file_path", "subdirectory_filepath")
PATH = (*FILE, "image", "image_path", "audio", "audio_path", "input_id")
TEXT = ("text", "sentence", "comment")
LABEL = ("label", "class", "emotion", "expression", "category", "target")
SPLIT = ("split", "usage", "set", "subset")
SUBJECT = ("subject", "subject_id", "speaker", "speaker_id")
EXPECTED = (*PATH, *TEXT, "pixels", *LABEL, *SPLIT)


@dataclass(frozen=True, slots=True)
class Wanted:
    """Columns that were asked for, and those to take in their place if the manifest has them."""

    groups: Sequence[str] = ()
    subject: str | None = None
    usual_groups: Sequence[str] = ()
    usual_subject: str | None = None

    @property
    def asked(self) -> list[str]:
        return [*self.groups, *filter(None, [self.subject])]


@dataclass(slots=True)
class Sheet:
    name: str
    holds: str = "path"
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


def read_sheet(
    name: str, pieces: Iterable[Table], wanted: Wanted, keep_pixels: Callable[[str], str]
) -> Sheet:
    sheet, numbered = Sheet(name), tuple[str, ...]()
    for table in pieces:
        label = table.require(*LABEL)
        if not sheet.rows:
            sheet.holds = _holds(table)
        affectnet = table.find("subdirectory_filepath") and table.find("expression")
        if affectnet or (sheet.holds == "pixels" and name_key(label) == "emotion"):
            numbered = published.AFFECTNET if affectnet else published.FER2013
        if affectnet and all(map(table.find, published.BOX_COLUMNS)):
            sheet.boxes += map(",".join, zip(*map(table.texts, published.BOX_COLUMNS), strict=True))
        if sheet.holds == "path":
            sheet.items += paths_in(table)
        elif sheet.holds == "text":
            sheet.items += table.texts(table.require(*TEXT))
        else:
            sheet.items += map(keep_pixels, table.texts("pixels"))
        sheet.labels += table.texts(label)
        sheet.splits += _splits(table)
        subject = _subject(table, wanted)
        sheet.subject_column = sheet.subject_column or subject
        sheet.subjects += table.texts(subject) if subject else [""] * len(table)
        for attribute, column in _groups(table, wanted).items():
            cells = sheet.groups.setdefault(attribute, [])
            cells += [""] * (len(sheet.rows) - len(cells)) + table.texts(column)
        sheet.rows += table.rows.tolist()
    sheet.labels = published.named(sheet.labels, numbered)
    return sheet


def paths_in(table: Table) -> list[str]:
    """With forward slashes, as a folder or a zip names its files."""
    paths = table.texts(table.require(*PATH))
    return [path.replace("\\", "/").removeprefix("./") for path in paths]


def _holds(table: Table) -> str:
    """Beside a transcript, files are the items; beside a text, a path may be merely its key."""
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


def _subject(table: Table, wanted: Wanted) -> str | None:
    if wanted.subject is not None:
        return table.require(wanted.subject) if wanted.subject else None
    return table.find(*filter(None, [wanted.usual_subject]), *SUBJECT)


def _groups(table: Table, wanted: Wanted) -> dict[str, str]:
    """Each attribute's column. One called `group_site`, as in a log, is always taken."""
    names = [table.find(f"group_{name}") or table.require(name) for name in wanted.groups]
    if not names:
        names = list(filter(None, map(table.find, wanted.usual_groups)))
    names += [name for name in table.names if name_key(name).startswith("group_")]
    return {
        group_label(name[len("group_") :] if name_key(name).startswith("group_") else name): name
        for name in names
    }
