"""Make the splits that a data set lacks, with duplicates and subjects kept on one side.

The split depends on the items' content and on nothing else: not on a seed, the model, the files'
names or their order. So every model of one data set is tested on the same items, and most items
keep their side when the data set grows.
"""

import numpy as np
from numpy.typing import NDArray

from evenhand.core.categorical import MISSING
from evenhand.core.errors import BadInput
from evenhand.training.data.dataset import TEST, TRAIN, VALIDATION, Dataset
from evenhand.training.data.duplicates import Duplicates, components
from evenhand.training.data.survey import Survey

HELD_OUT = 0.15
"""The share of each class that goes to validation, and again to test."""
MIN_IN_A_STRATUM = 7


def make_splits(dataset: Dataset, survey: Survey, duplicates: Duplicates) -> NDArray[np.int8]:
    """The given splits, with validation taken out of train if there is none; or all three."""
    splits = np.where(dataset.splits == MISSING, TRAIN, dataset.splits).astype(np.int8)
    if (splits == VALIDATION).any():
        return splits
    wanted = (VALIDATION,) if (splits == TEST).any() else (TEST, VALIDATION)
    rows = np.flatnonzero((splits == TRAIN) & survey.readable)
    if not len(rows):
        raise BadInput(f"{dataset.source} has no readable items to train on")
    rows = rows[np.argsort(survey.digests[rows])]
    families = _families(dataset, survey, duplicates)[rows]
    _, firsts, family, sizes = np.unique(
        families, return_index=True, return_inverse=True, return_counts=True
    )
    strata = _strata(dataset[rows], family, firsts)
    sides = np.full(len(sizes), TRAIN, np.int8)
    order = np.lexsort((firsts, strata))
    for members in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1):
        sides[members] = _deal(sizes[members].tolist(), wanted)
    splits[rows] = sides[family]
    if not (splits == VALIDATION).any():
        raise BadInput(
            f"{dataset.source} cannot be split: its {len(rows):,} items are only {len(sizes):,} "
            "independent ones, once duplicates and subjects are kept together. "
            "Add more, or give a split of your own"
        )
    return splits


def _families(dataset: Dataset, survey: Survey, duplicates: Duplicates) -> NDArray[np.intp]:
    """A number for each item, shared by those that must stay together."""
    if dataset.subjects is None:
        return duplicates.clusters
    size, codes = len(dataset), dataset.subjects.codes.astype(np.intp)
    named = np.flatnonzero(codes != MISSING)
    # Every camera's black frame is the same, which must not join the people in front of them.
    copied = np.flatnonzero(survey.usable | (codes == MISSING))
    links = (copied, size + duplicates.clusters[copied]), (named, 2 * size + codes[named])
    return components(2 * size + len(dataset.subjects.values), *links)[:size]


def _strata(
    dataset: Dataset, family: NDArray[np.intp], firsts: NDArray[np.intp]
) -> NDArray[np.int32]:
    """Each family's class; or, where subjects span classes, the subject's first group."""
    strata = dataset.labels[firsts]
    if dataset.subjects is None:
        return strata
    mixed = np.unique(family[dataset.labels != strata[family]])
    strata[mixed] = -1
    if dataset.groups and len(mixed):
        groups = next(iter(dataset.groups.values())).codes[firsts[mixed]] + 1
        common = np.bincount(groups)[groups] >= MIN_IN_A_STRATUM
        strata[mixed[common]] = -2 - groups[common]
    return strata


def _deal(sizes: list[int], wanted: tuple[int, ...]) -> list[int]:
    """Fill each held-out split with the families, in turn, that bring it nearer its share."""
    sides = [TRAIN] * len(sizes)
    share = HELD_OUT * sum(sizes)
    # Of two families, the one to spare goes to validation.
    for split in wanted[max(len(wanted) + 1 - len(sizes), 0) :]:
        free = [family for family, side in enumerate(sides) if side == TRAIN]
        taken = 0
        for family in free:
            if taken + sizes[family] / 2 <= share:
                sides[family] = split
                taken += sizes[family]
        # Rather than leave too few to judge by, overshoot. The largest family stays in train.
        for family in sorted((f for f in free if sides[f] == TRAIN), key=sizes.__getitem__)[:-1]:
            if taken < share / 3:
                sides[family] = split
                taken += sizes[family]
    return sides
