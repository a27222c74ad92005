"""Which items and subjects a model has seen, by the digests that are kept in its folder."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenhand.core.categorical import MISSING
from evenhand.core.errors import BadInput
from evenhand.training.data.dataset import TRAIN, VALIDATION, Dataset
from evenhand.training.data.duplicates import Duplicates
from evenhand.training.data.profile import DataProfile

DIGEST_FILES = {TRAIN: "trained_on.npy", VALIDATION: "validated_on.npy"}
INHERITED_FILE = "inherited.npy"
"""The further items that a model's teachers, and theirs, were trained on."""
PARTLY_INHERITED_FILE = "inherited_in_part.npy"
"""Takes its place if one of those teachers has no record of its items."""
MIN_SEEN_TEXTS = 0.25
NO_DIGESTS = np.empty(0, np.uint64)


@dataclass(frozen=True, slots=True)
class Lineage:
    """The digests of the items that other models pass on to a model."""

    digests: NDArray[np.uint64]
    complete: bool = True
    """False if one of those models, or of theirs, has no record of its items."""

    def save(self, folder: Path, *, without: NDArray[np.uint64]) -> None:
        for name in (INHERITED_FILE, PARTLY_INHERITED_FILE):
            (folder / name).unlink(missing_ok=True)
        name = INHERITED_FILE if self.complete else PARTLY_INHERITED_FILE
        np.save(folder / name, np.setdiff1d(self.digests, without))


NO_LINEAGE = Lineage(NO_DIGESTS)


def seen_in_split(folder: Path, split: int, profile: DataProfile) -> NDArray[np.bool_]:
    """Which of these items a model had in that split; none, if it was trained elsewhere."""
    return np.isin(profile.digests, _load(folder / DIGEST_FILES[split])) & profile.readable


def learnt_digests(folder: Path) -> NDArray[np.uint64]:
    """The items that a model or a fit learnt from, by itself or through other models."""
    names = DIGEST_FILES[TRAIN], INHERITED_FILE, PARTLY_INHERITED_FILE
    digests = np.unique(np.concatenate([_load(folder / name) for name in names]))
    return np.asarray(digests[digests != 0])


def knows_its_sources(folder: Path, recipe: Mapping[str, Any]) -> bool:
    """Whether a model or a fit has a record of all that it learnt through other models."""
    taught = recipe.get("teachers") or recipe.get("start_from")
    return not taught or (folder / INHERITED_FILE).exists()


def has_digests(folder: Path) -> bool:
    """An imported model has none."""
    return (folder / DIGEST_FILES[TRAIN]).exists()


def of_seen_subjects(
    dataset: Dataset,
    profile: DataProfile,
    duplicates: Duplicates,
    *,
    train: NDArray[np.bool_],
    seen: NDArray[np.bool_] | None = None,
) -> NDArray[np.bool_]:
    """The items whose subject has an item in `train`, or one among `seen`.

    `seen` are known by content alone. Two people may send the same words or the same black frame,
    so one that is blank, that has a copy in `train`, or that several subjects have, says nothing of
    its own subject. Nor do texts that are a small part of what their subject wrote.
    """
    if dataset.subjects is None:
        return np.zeros(len(dataset), bool)
    codes = dataset.subjects.codes
    if seen is not None:
        digest = np.unique(profile.digests, return_inverse=True)[1]
        owners = np.bincount(np.unique(np.stack([digest, codes]), axis=1)[0])
        own = seen & ~duplicates.leaks(train)[0] & (owners[digest] == 1)
        if dataset.kind == "text":
            subject = codes - MISSING
            own &= (np.bincount(subject, own) >= MIN_SEEN_TEXTS * np.bincount(subject))[subject]
        train = train | own
    return np.asarray(np.isin(codes, codes[train & profile.usable]) & (codes != MISSING))


def subjects_to_leave_out(
    labels: NDArray[np.int32], familiar: NDArray[np.bool_]
) -> tuple[NDArray[np.bool_], list[str]]:
    """Of the items that calibrate a model, those of `familiar` subjects, and a note of it.

    They stay if a class has no others: a reference that flatters it is better than none.
    """
    if not (count := familiar.sum()):
        return familiar, []
    if not np.setdiff1d(labels, labels[~familiar]).size:
        return familiar, [
            f"Left out {count:,} validation item(s) of subjects that were trained on."
        ]
    return np.zeros_like(familiar), [
        f"{count:,} validation item(s) are of subjects that were trained on. They are kept, as a "
        "class has no others, so the validation scores and the reference flatter the model on new "
        "subjects. Without the given splits, each subject would stay in one."
    ]


def _load(file: Path) -> NDArray[np.uint64]:
    try:
        return np.asarray(np.load(file), np.uint64) if file.exists() else NO_DIGESTS
    except (OSError, ValueError, EOFError) as error:
        raise BadInput(f"{file} is damaged: {error}") from None
