"""Prepares a data set for one model: splits it, decodes it and marks its leaks."""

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
from evenhand.training.data.profile import DataProfile, profile_dataset
from evenhand.training.data.splits import make_splits

DIGEST_FILES = {TRAIN: "trained_on.npy", VALIDATION: "validated_on.npy"}


@dataclass(frozen=True, slots=True)
class PreparedSplits:
    """The decoded train, validation and test splits of a data set."""

    train: Examples
    validation: Examples
    test: Examples
    """Empty if the data set gives train and validation only."""
    digests: Mapping[int, NDArray[np.uint64]]
    """The items' content digests, for train and for validation."""
    notes: tuple[str, ...]

    def save_digests(self, folder: Path) -> None:
        """Record in a model's folder which items it saw, so that a later test can find leaks."""
        for split, name in DIGEST_FILES.items():
            np.save(folder / name, np.unique(self.digests[split]))


def seen_in_split(folder: Path, split: int, profile: DataProfile) -> NDArray[np.bool_]:
    """Which of these items a model had in that split; none, if it was trained elsewhere."""
    file = folder / DIGEST_FILES[split]
    try:
        return np.isin(profile.digests, np.load(file) if file.exists() else []) & profile.readable
    except (OSError, ValueError, EOFError) as error:
        raise BadInput(f"{file} is damaged: {error}") from None


def prepare(dataset: Dataset, spec: InputSpec) -> PreparedSplits:
    """Everything that training needs. What was left out is reported on standard error."""
    if len(dataset.classes) < 2:
        raise BadInput(f"{dataset.source} has only the class {dataset.classes[0]!r}")
    profile = profile_dataset(dataset)
    duplicates = find_duplicates(dataset, profile)
    splits = make_splits(dataset, profile, duplicates)
    leaked = np.logical_or(*duplicates.leaks(splits == TRAIN)) & (splits != TRAIN)
    train, validation, test = (
        decode(dataset[splits == split], spec, leaked=leaked[splits == split])
        for split in range(len(SPLITS))
    )
    notes = [*dataset.notes, *duplicates.notes]
    if refused := len(dataset) - len(train) - len(validation) - len(test):
        notes.append(f"Left out {refused:,} item(s) that cannot be used; `audit` lists them.")
    if missing := _absent_classes(train):
        raise BadInput(f"{dataset.source} has nothing to train on for {missing}")
    if validation.leaked.all():
        raise BadInput(
            f"{dataset.source} has no validation item that can be read and is not also in train"
        )
    if missing := _absent_classes(validation):
        notes.append(f"Validation has no item of {missing}, so nothing checks that it is learnt.")
    for note in notes:
        print(note, file=sys.stderr)
    digests = {split: profile.digests[splits == split] for split in DIGEST_FILES}
    return PreparedSplits(train, validation, test, digests, tuple(notes))


def _absent_classes(examples: Examples) -> str:
    counts = np.bincount(examples.labels, minlength=len(examples.classes))
    return ", ".join(repr(examples.classes[c]) for c in np.flatnonzero(counts == 0))
