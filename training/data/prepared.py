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
from evenhand.training.data.duplicates import Duplicates, find_duplicates
from evenhand.training.data.examples import Examples, decode
from evenhand.training.data.profile import DataProfile, profile_dataset
from evenhand.training.data.seen import (
    DIGEST_FILES,
    NO_LINEAGE,
    Lineage,
    of_seen_subjects,
    subjects_to_leave_out,
)
from evenhand.training.data.splits import make_splits


@dataclass(frozen=True, slots=True)
class PreparedSplits:
    """The decoded train, validation and test splits of a data set."""

    train: Examples
    validation: Examples
    test: Examples
    """Empty if the data set gives train and validation only."""
    digests: Mapping[int, NDArray[np.uint64]]
    """The items' content digests, for train and for validation."""
    inherited: Lineage
    """The items that its teachers, or the fit that it starts from, were trained on."""
    notes: tuple[str, ...]

    def save_digests(self, folder: Path) -> None:
        """Record in a model's folder which items it saw, so that a later test can find leaks."""
        for split, name in DIGEST_FILES.items():
            np.save(folder / name, np.unique(self.digests[split]))
        self.inherited.save(folder, without=self.digests[TRAIN])


def prepare(
    dataset: Dataset, spec: InputSpec, *, inherited: Lineage = NO_LINEAGE
) -> PreparedSplits:
    """Everything that training needs. What was left out is reported on standard error.

    `inherited` are the items that the model will learn of through other models.
    """
    if len(dataset.classes) < 2:
        raise BadInput(f"{dataset.source} has only the class {dataset.classes[0]!r}")
    profile = profile_dataset(dataset)
    duplicates = find_duplicates(dataset, profile)
    splits = make_splits(dataset, profile, duplicates)
    leaked, leak_notes = _leaks(dataset, profile, duplicates, splits, inherited.digests)
    train, validation, test = (
        decode(dataset[splits == split], spec, leaked=leaked[splits == split])
        for split in range(len(SPLITS))
    )
    notes = [*dataset.notes, *duplicates.notes, *leak_notes]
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
    return PreparedSplits(train, validation, test, digests, inherited, tuple(notes))


def _leaks(
    dataset: Dataset,
    profile: DataProfile,
    duplicates: Duplicates,
    splits: NDArray[np.int8],
    inherited: NDArray[np.uint64],
) -> tuple[NDArray[np.bool_], list[str]]:
    """The held-out items that are no fair test, and what to say of those in validation."""
    train, validation = splits == TRAIN, (splits == VALIDATION) & profile.readable
    taught = np.isin(profile.digests, inherited)
    copied = np.logical_or(*duplicates.leaks(train))
    leaked = np.logical_or(*duplicates.leaks(train | taught))
    notes = []
    if count := (validation & leaked & ~copied).sum():
        if leaked[validation].all():
            raise BadInput(
                f"--teacher or --start-from was trained on every validation item of "
                f"{dataset.source}: fit it on this train split, or hold out other items"
            )
        notes.append(
            f"Left out {count:,} validation item(s) that --teacher or --start-from was trained on."
        )
    familiar = of_seen_subjects(dataset, profile, duplicates, train=train, seen=taught)
    validation &= ~leaked
    familiar[validation], said = subjects_to_leave_out(
        dataset.labels[validation], familiar[validation]
    )
    return (leaked | familiar) & ~train, notes + said


def _absent_classes(examples: Examples) -> str:
    counts = np.bincount(examples.labels, minlength=len(examples.classes))
    return ", ".join(repr(examples.classes[c]) for c in np.flatnonzero(counts == 0))
