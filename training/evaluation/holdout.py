"""Chooses the items of a data set that are a fair test of some models."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from evenhand.core.categorical import MISSING
from evenhand.core.errors import BadInput
from evenhand.core.names import class_key
from evenhand.service.model.artefact import Artefact, Manifest
from evenhand.training.data.class_names import classes_with_equal_names, match_classes
from evenhand.training.data.dataset import SPLITS, TEST, TRAIN, VALIDATION, Dataset
from evenhand.training.data.duplicates import find_duplicates
from evenhand.training.data.profile import profile_dataset
from evenhand.training.data.readers.layouts import open_dataset
from evenhand.training.data.readers.merge import read_merge
from evenhand.training.data.seen import (
    knows_its_sources,
    learnt_digests,
    of_seen_subjects,
    seen_in_split,
)
from evenhand.training.data.splits import make_splits

MIN_SEEN_SHARE = 0.25
"""A data set is the one that a model was trained on when it saw this share of the items."""


@dataclass(frozen=True, slots=True)
class Holdout:
    """The items to score a model on, with those marked that leak from its training data."""

    split: str
    dataset: Dataset
    exact: NDArray[np.bool_]
    """True where the train split or a model's training data holds an exact duplicate."""
    near: NDArray[np.bool_]
    """True for the others that have a near-duplicate there, or whose subject is there."""
    by_subject: NDArray[np.bool_]
    """Those of `near` that leak through their subject alone."""
    train: Dataset

    @classmethod
    def of(cls, dataset: Dataset, models: Sequence[Artefact], *, split: str | None = None) -> Self:
        """By default the test split; all of a data set that has none and is new to the models."""
        profile = profile_dataset(dataset)
        duplicates = find_duplicates(dataset, profile)
        seen = np.any([seen_in_split(model.folder, TRAIN, profile) for model in models], axis=0)
        splits = np.maximum(dataset.splits, TRAIN) if dataset.has_splits else dataset.splits
        recognised = bool((splits <= TRAIN).all() and seen.mean() >= MIN_SEEN_SHARE)
        if recognised:
            # The split that `train` made, even if the data has grown or the options differ.
            validated = seen_in_split(models[0].folder, VALIDATION, profile)
            splits = np.select([seen, validated], [TRAIN, VALIDATION], TEST).astype(np.int8)
        elif split in SPLITS:
            splits = make_splits(dataset, profile, duplicates)
        if split is None:
            split = next((SPLITS[s] for s in (TEST, VALIDATION) if (splits == s).any()), "all")
        rows = np.ones(len(dataset), bool) if split == "all" else splits == SPLITS.index(split)
        if not (rows & profile.readable).any():
            raise BadInput(f"{dataset.source} has no item that can be read in the split {split}")
        # What a teacher saw does not say how the student's data was split, but it leaks as well.
        learnt = np.zeros(len(dataset), bool)
        for model in models:
            learnt |= np.isin(profile.digests, learnt_digests(model.folder))
        train = (splits == TRAIN) & (split != "all")
        exact, near = duplicates.leaks(learnt | train)
        # A split that was recognised by content holds new subjects' copies of trained items too.
        given = np.zeros_like(train) if recognised else train
        familiar = of_seen_subjects(dataset, profile, duplicates, train=given, seen=learnt)
        familiar &= ~exact & ~near
        notes = [*dataset.notes, *duplicates.notes]
        if count := (rows & familiar).sum():
            notes.append(
                f"{count:,} item(s) count as leaked because their subject was trained on. If the "
                "model will only meet those subjects, give --subject ''."
            )
        for model in models:
            if not knows_its_sources(model.folder, model.manifest.recipe):
                notes.append(
                    f"{model.manifest.tag} learnt from other models, whose training items are not"
                    " all known, so those are not checked for leaks."
                )
        near |= familiar
        dataset = replace(dataset, notes=tuple(notes))
        return cls(
            split, dataset[rows], exact[rows], near[rows], familiar[rows], dataset[splits == TRAIN]
        )

    @property
    def leaked(self) -> NDArray[np.bool_]:
        return self.exact | self.near


def groups_of(manifests: Sequence[Manifest]) -> list[str]:
    """The group columns that any of these models was trained with."""
    return list(dict.fromkeys(name for manifest in manifests for name in manifest.data.groups))


def open_for_model(
    manifest: Manifest,
    data: Path | Sequence[Path],
    *,
    others: Sequence[Manifest] = (),
    merge: Path | None = None,
    groups: Sequence[str] = (),
    subject: str | None = None,
) -> Dataset:
    """A data set in a model's classes, with those of its and the `others`' columns that it has."""
    manifests = [manifest, *others]
    dataset = open_dataset(
        data,
        merge=merge,
        groups=groups,
        subject=subject,
        usual_groups=groups_of(manifests),
        usual_subject=next((one.data.subject for one in manifests if one.data.subject), None),
        keep_spellings=True,
    )
    if dataset.kind != manifest.input.kind:
        raise BadInput(
            f"{manifest.tag} takes {manifest.input.kind}, but {dataset.source} holds {dataset.kind}"
        )
    if equal := classes_with_equal_names(manifest.classes):
        dataset = _note_equal_classes(dataset, manifest.tag, equal, merge)
    labels = match_classes(dataset.classes, manifest.classes, manifest.aliases)[dataset.labels]
    if unknown := [dataset.classes[c] for c in np.unique(dataset.labels[labels == MISSING])]:
        raise BadInput(
            f"{dataset.source} has classes that {manifest.tag} does not know: "
            f"{', '.join(unknown[:20])}. "
            f"It knows {', '.join(manifest.classes[:20])}. Rename them with --merge, "
            f'or leave one out there with {{"{unknown[0]}": null}}'
        )
    return replace(dataset, classes=manifest.classes, labels=labels)


def _note_equal_classes(
    dataset: Dataset, tag: str, equal: list[str], merge: Path | None
) -> Dataset:
    """A merge file reads equal names as one class, so it cannot say which of these it means."""
    listed, keys = ", ".join(map(repr, equal)), set(map(class_key, equal))
    if merge and any(class_key(to) in keys for to in read_merge(merge).values() if to):
        raise BadInput(
            f"{tag} has classes with equal names ({listed}), which {merge} cannot tell apart. "
            "Leave them out of it: the merges that the model was trained with are applied anyway"
        )
    note = f"{tag} has classes with equal names ({listed}); each item's spelling says which it is."
    return replace(dataset, notes=(*dataset.notes, note))
