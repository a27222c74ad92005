"""Join fine classes into coarse ones."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from evenhand.core.categorical import MISSING
from evenhand.core.errors import BadInput
from evenhand.core.names import class_key, commonest_spellings
from evenhand.core.tables import read_table
from evenhand.training.data.dataset import Dataset
from evenhand.training.data.readers.files import TABLE_SUFFIXES

FINE, COARSE = ("from", "fine", "label", "class"), ("to", "coarse", "into")
FORM = 'write it as {"joy": ["joy", "love"]}, or as {"love": "joy"}'


def read_merge(file: Path) -> dict[str, str | None]:
    """The coarse class of each fine one. None leaves a class out."""
    pairs = list(_from_table(file) if file.suffix.lower() in TABLE_SUFFIXES else _from_json(file))
    spelt = commonest_spellings(Counter(coarse for _, coarse in pairs if coarse))
    merges: dict[str, str | None] = {}
    targets: dict[str, str | None] = {}
    for fine, written in pairs:
        coarse = written and spelt[written]
        if (other := targets.setdefault(class_key(fine), coarse)) != coarse:
            raise BadInput(f"{file} puts {fine!r} in both {other!r} and {coarse!r}")
        merges[fine] = coarse
    for coarse in filter(None, merges.values()):
        if (other := targets.get(class_key(coarse), coarse)) != coarse:
            raise BadInput(f"{file} merges classes into {coarse!r}, and that into {other!r}")
    return merges


def _from_table(file: Path) -> Iterator[tuple[str, str | None]]:
    table = read_table(file, expect=(*FINE, *COARSE))
    fine, coarse = (table.texts(table.require(*names)) for names in (FINE, COARSE))
    table.refuse(np.array([not name for name in fine], bool), "it names no class to merge")
    return zip(fine, (name or None for name in coarse), strict=True)


def _from_json(file: Path) -> Iterator[tuple[str, str | None]]:
    try:
        # Pairs, since a dict would lose all but the last list of a class that is named twice.
        pairs = json.loads(file.read_bytes(), object_pairs_hook=tuple, parse_int=str)
    except OSError as error:
        raise BadInput(f"the merge file {file} cannot be read: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise BadInput(f"the merge file {file} is not JSON: {error}") from None
    if not isinstance(pairs, tuple):
        raise BadInput(f"the merge file {file} is not a JSON object: {FORM}")
    for key, value in pairs:
        fine_names, coarse = (value, key) if isinstance(value, list) else ([key], value)
        names = fine_names if coarse is None else [*fine_names, coarse]
        if not all(isinstance(name, str) and name.strip() for name in names):
            raise BadInput(f"the merge file {file} has no class name at {key!r}: {FORM}")
        yield from ((fine.strip(), coarse) for fine in fine_names)


def merge(dataset: Dataset, merges: Mapping[str, str | None]) -> Dataset:
    """A class that is not named stays as it is."""
    targets: dict[str, str | None] = {class_key(to): to for to in merges.values() if to}
    targets |= {class_key(fine): coarse for fine, coarse in merges.items()}
    names = [targets.get(class_key(name), name) for name in dataset.classes]
    classes = tuple(sorted({name for name in names if name}))
    if not classes:
        raise BadInput(f"the merge leaves nothing of {dataset.source}")
    codes = np.array([classes.index(name) if name else MISSING for name in names], np.int32)
    labels = codes[dataset.labels]
    aliases = {fine: to for fine, to in merges.items() if to and to in classes and fine != to}
    return replace(dataset, classes=classes, labels=labels, aliases=aliases)[labels != MISSING]


def merge_by_file(dataset: Dataset, file: Path) -> Dataset:
    merges = read_merge(file)
    present = set(map(class_key, dataset.classes))
    absent = [fine for fine in merges if class_key(fine) not in present]
    if len(absent) == len(merges):
        raise BadInput(f"{file} names none of the classes: {', '.join(dataset.classes[:20])}")
    merged = merge(dataset, merges)
    notes = [f"{file.name} names {', '.join(absent)}, which the data lacks."] if absent else []
    if dropped := len(dataset) - len(merged):
        notes.append(f"Left out {dropped:,} item(s) whose class {file.name} drops.")
    return replace(merged, notes=(*merged.notes, *notes))
