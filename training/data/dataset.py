"""A labelled data set before it is decoded: what each item is, and how to get its bytes."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from evenhand.core.categorical import MISSING, Categorical
from evenhand.core.names import name_key

Kind = Literal["image", "speech", "text"]
RowSelection = slice | NDArray[np.intp] | NDArray[np.bool_]
RowIndices = NDArray[np.intp]

SPLITS = ("train", "validation", "test")
TRAIN, VALIDATION, TEST = range(3)
SPLIT_SPELLINGS = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("validation", "valid", "val", "dev", "eval", "publictest"), VALIDATION),
    **dict.fromkeys(("test", "testing", "privatetest"), TEST),
}


def split_named(name: str) -> int | None:
    """The split that a folder or a cell names, such as `val`, `Test` or `training_set`."""
    return SPLIT_SPELLINGS.get(re.sub(r"_|(set|data|images)$", "", name_key(name)))


@dataclass(frozen=True, slots=True)
class Dataset:
    """Labelled items that are not decoded yet, with their splits, groups and subjects."""

    source: Path
    kind: Kind
    classes: tuple[str, ...]
    labels: NDArray[np.int32]
    splits: NDArray[np.int8]
    """An index into `SPLITS`; `MISSING` throughout when the data set gives no split."""
    paths: NDArray[np.object_]
    """What to call each item: its file, or its row where the table holds the item itself."""
    keys: NDArray[np.object_]
    """What `load` takes to give each item's bytes."""
    load: Callable[[str], bytes]
    aliases: Mapping[str, str] = field(default_factory=dict)
    """The class that each fine name was merged into."""
    groups: Mapping[str, Categorical] = field(default_factory=dict)
    subjects: Categorical | None = None
    subject_column: str | None = None
    notes: tuple[str, ...] = ()
    """What was left out or assumed in reading it."""

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: RowSelection) -> "Dataset":
        return replace(
            self,
            labels=self.labels[rows],
            splits=self.splits[rows],
            paths=self.paths[rows],
            keys=self.keys[rows],
            groups={name: take_rows(column, rows) for name, column in self.groups.items()},
            subjects=None if self.subjects is None else take_rows(self.subjects, rows),
        )

    def read(self, row: int) -> bytes:
        return self.load(self.keys[row])

    @property
    def name(self) -> str:
        return self.source.absolute().name

    @property
    def has_splits(self) -> bool:
        return bool((self.splits != MISSING).any())


def take_rows(column: Categorical, rows: RowSelection) -> Categorical:
    return Categorical(column.codes[rows], column.values)


def encode_labels(names: Sequence[str]) -> tuple[tuple[str, ...], NDArray[np.int32]]:
    """The distinct names, sorted and spelt as they are, and every name's index among them."""
    classes = tuple(sorted(set(names)))
    codes = {name: code for code, name in enumerate(classes)}
    return classes, np.array([codes[name] for name in names], np.int32)
