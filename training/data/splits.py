"""Make the splits that a data set lacks, with duplicates and subjects kept in one split.

The split depends on the items' content and on nothing else: not on a seed, the model, the files'
names or their order. So every model of one data set is tested on the same items, and most items
keep their split when the data set grows.
"""

import numpy as np
from numpy.typing import NDArray

from evenhand.core.categorical import MISSING
from evenhand.core.errors import BadInput
from evenhand.training.data.dataset import TEST, TRAIN, VALIDATION, Dataset
from evenhand.training.data.duplicates import Duplicates, component_ids
from evenhand.training.data.profile import DataProfile

HELD_OUT_SHARE = 0.15
"""The share of each class that goes to validation, and again to test."""
MIN_STRATUM_SIZE = 7


def make_splits(dataset: Dataset, profile: DataProfile, duplicates: Duplicates) -> NDArray[np.int8]:
    """The given splits, with validation taken out of train if there is none; or all three."""
    splits = np.where(dataset.splits == MISSING, TRAIN, dataset.splits).astype(np.int8)
    if (splits == VALIDATION).any():
        return splits
    held_out = (VALIDATION,) if (splits == TEST).any() else (TEST, VALIDATION)
    rows = np.flatnonzero((splits == TRAIN) & profile.readable)
    if not len(rows):
        raise BadInput(f"{dataset.source} has no readable items to train on")
    rows = rows[np.argsort(profile.digests[rows])]
    units = _split_units(dataset, profile, duplicates)[rows]
    _, firsts, unit, sizes = np.unique(
        units, return_index=True, return_inverse=True, return_counts=True
    )
    strata = _strata(dataset[rows], unit, firsts)
    assigned = np.full(len(sizes), TRAIN, np.int8)
    order = np.lexsort((firsts, strata))
    for members in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1):
        assigned[members] = _assign_units(sizes[members].tolist(), held_out)
    splits[rows] = assigned[unit]
    if not (splits == VALIDATION).any():
        raise BadInput(
            f"{dataset.source} cannot be split: its {len(rows):,} items are only {len(sizes):,} "
            "independent ones, once duplicates and subjects are kept together. "
            "Add more, or give a split of your own"
        )
    return splits


def _split_units(
    dataset: Dataset, profile: DataProfile, duplicates: Duplicates
) -> NDArray[np.intp]:
    """Each item's unit: the items, joined by duplicates or a subject, that stay in one split."""
    if dataset.subjects is None:
        return duplicates.clusters
    size, codes = len(dataset), dataset.subjects.codes.astype(np.intp)
    named = np.flatnonzero(codes != MISSING)
    # Every camera's black frame is the same, which must not join the people in front of them.
    copied = np.flatnonzero(profile.usable | (codes == MISSING))
    links = (copied, size + duplicates.clusters[copied]), (named, 2 * size + codes[named])
    return component_ids(2 * size + len(dataset.subjects.values), *links)[:size]


def _strata(
    dataset: Dataset, unit: NDArray[np.intp], firsts: NDArray[np.intp]
) -> NDArray[np.int32]:
    """Each unit's stratum: its class or, where a subject spans classes, its first group."""
    strata = dataset.labels[firsts]
    if dataset.subjects is None:
        return strata
    mixed = np.unique(unit[dataset.labels != strata[unit]])
    strata[mixed] = -1
    if dataset.groups and len(mixed):
        groups = next(iter(dataset.groups.values())).codes[firsts[mixed]] + 1
        common = np.bincount(groups)[groups] >= MIN_STRATUM_SIZE
        strata[mixed[common]] = -2 - groups[common]
    return strata


def _assign_units(sizes: list[int], held_out: tuple[int, ...]) -> list[int]:
    """Fill each held-out split with the units, in turn, that bring it nearer its share."""
    assigned = [TRAIN] * len(sizes)
    share = HELD_OUT_SHARE * sum(sizes)
    # With only two units, the one to spare goes to validation.
    for split in held_out[max(len(held_out) + 1 - len(sizes), 0) :]:
        free = [unit for unit, given in enumerate(assigned) if given == TRAIN]
        taken = 0
        for unit in free:
            if taken + sizes[unit] / 2 <= share:
                assigned[unit] = split
                taken += sizes[unit]
        # Rather than leave too few to judge by, overshoot. The largest unit stays in train.
        for unit in sorted((f for f in free if assigned[f] == TRAIN), key=sizes.__getitem__)[:-1]:
            if taken < share / 3:
                assigned[unit] = split
                taken += sizes[unit]
    return assigned
