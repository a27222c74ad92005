"""A data set decoded for one model, split, and with its leaks marked."""

import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from monitoring.errors import BadInput
from service.inputs.kinds import InputSpec
from training.data.dataset import SPLITS, TRAIN, Dataset
from training.data.duplicates import find_duplicates
from training.data.examples import Examples, decode
from training.data.splits import make_splits
from training.data.survey import survey

TRAINED_ON = "trained_on.npy"


@dataclass(frozen=True, slots=True)
class Prepared:
    train: Examples
    validation: Examples
    test: Examples
    """Empty if the data set gives train and validation only."""
    digests: NDArray[np.uint64]
    """Of the training items."""
    notes: tuple[str, ...]

    def record(self, folder: Path) -> None:
        """Keep with a model what it was trained on, so that any later test can tell its leaks."""
        np.save(folder / TRAINED_ON, np.unique(self.digests))


def trained_on(folder: Path) -> NDArray[np.uint64] | None:
    """What `Prepared.record` kept; nothing for a model that was trained elsewhere."""
    file = folder / TRAINED_ON
    return np.load(file) if file.exists() else None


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
    return Prepared(train, validation, test, surveyed.digests[splits == TRAIN], tuple(notes))


def _absent(examples: Examples) -> str:
    counts = np.bincount(examples.labels, minlength=len(examples.classes))
    return ", ".join(repr(examples.classes[c]) for c in np.flatnonzero(counts == 0))
