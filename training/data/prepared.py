"""A data set decoded for one model, split, and with its leaks marked."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from evenhand.core.errors import BadInput
from evenhand.service.inputs.kinds import InputSpec
from evenhand.training.data.dataset import SPLITS, TRAIN, VALIDATION, Dataset
from evenhand.training.data.duplicates import find_duplicates
from evenhand.training.data.examples import Examples, decode
from evenhand.training.data.splits import make_splits
from evenhand.training.data.survey import Survey, survey

RECORDS = {TRAIN: "trained_on.npy", VALIDATION: "validated_on.npy"}


@dataclass(frozen=True, slots=True)
class Prepared:
    train: Examples
    validation: Examples
    test: Examples
    """Empty if the data set gives train and validation only."""
    digests: Mapping[int, NDArray[np.uint64]]
    """Of the items of train, and of validation."""
    notes: tuple[str, ...]

    def record(self, folder: Path) -> None:
        """Keep with a model which items made it, so that any later test can tell its leaks."""
        for split, name in RECORDS.items():
            np.save(folder / name, np.unique(self.digests[split]))


def recorded(folder: Path, split: int, surveyed: Survey) -> NDArray[np.bool_]:
    """Which of these items a model had in that split; none, if it was trained elsewhere."""
    file = folder / RECORDS[split]
    try:
        return np.isin(surveyed.digests, np.load(file) if file.exists() else []) & surveyed.readable
    except (OSError, ValueError, EOFError) as error:
        raise BadInput(f"{file} is damaged: {error}") from None


def prepare(dataset: Dataset, spec: InputSpec) -> Prepared:
    """Everything that training needs. What was left out is said on standard error."""
    if len(dataset.classes) < 2:
        raise BadInput(f"{dataset.source} has only the class {dataset.classes[0]!r}")
    surveyed = survey(dataset)
    duplicates = find_duplicates(dataset, surveyed)
    splits = make_splits(dataset, surveyed, duplicates)
    leaked = np.logical_or(*duplicates.leaks(splits == TRAIN)) & (splits != TRAIN)
    train, validation, test = (
        decode(dataset[splits == split], spec, leaked=leaked[splits == split])
        for split in range(len(SPLITS))
    )
    notes = [*dataset.notes, *duplicates.notes]
    if refused := len(dataset) - len(train) - len(validation) - len(test):
        notes.append(f"Left out {refused:,} item(s) that cannot be used; `audit` lists them.")
    if missing := _absent(train):
        raise BadInput(f"{dataset.source} has nothing to train on for {missing}")
    if validation.leaked.all():
        raise BadInput(
            f"{dataset.source} has no validation item that can be read and is not also in train"
        )
    if missing := _absent(validation):
        notes.append(f"Validation has no item of {missing}, so nothing checks that it is learnt.")
    for note in notes:
        print(note, file=sys.stderr)
    digests = {split: surveyed.digests[splits == split] for split in RECORDS}
    return Prepared(train, validation, test, digests, tuple(notes))


def _absent(examples: Examples) -> str:
    counts = np.bincount(examples.labels, minlength=len(examples.classes))
    return ", ".join(repr(examples.classes[c]) for c in np.flatnonzero(counts == 0))
