"""Twins, near-duplicates, and the items that they leak from one split into another."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from evenhand.training.data.dataset import Dataset
from evenhand.training.data.neighbours import Pairs, alike_pairs
from evenhand.training.data.sketches import MIRROR
from evenhand.training.data.survey import Survey

ALIKE = {"image": 0.85, "speech": 0.98, "text": 0.9}
"""The cosine from which two items of one class are near-duplicates."""
ALIKE_ACROSS_CLASSES = 0.9
"""Higher, since there are many more such pairs to be alike by chance."""
STRICTER = (0.9, 0.95, 0.98, 0.995, 2.0)
MAX_CLUSTER = 0.6
SMALL_CLUSTER = 10


@dataclass(frozen=True, slots=True)
class Duplicates:
    twins: NDArray[np.intp]
    """Items with the same number are the same."""
    clusters: NDArray[np.intp]
    """Items with the same number are joined by a chain of twins and near-duplicates."""
    uniform: tuple[str, ...]
    """Classes whose items are all so alike that a stricter measure was needed."""

    @property
    def notes(self) -> list[str]:
        if not self.uniform:
            return []
        return [
            f"Most items of {', '.join(self.uniform)} look alike, so only the closest count as "
            "near-duplicates. If they are frames of a few videos, name each video with --subject."
        ]

    def leaks(self, seen: NDArray[np.bool_]) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Which items have a twin among `seen`, and which others have a near-duplicate there."""
        exact = np.isin(self.twins, self.twins[seen])
        return exact, np.isin(self.clusters, self.clusters[seen]) & ~exact


def find_duplicates(dataset: Dataset, survey: Survey) -> Duplicates:
    rows = np.arange(len(dataset))
    _, firsts, inverse = np.unique(survey.digests, return_index=True, return_inverse=True)
    twins = np.where(survey.readable, firsts[inverse], rows)
    first, second, cosines = _pairs(dataset, survey, np.flatnonzero(twins == rows))
    labels = dataset.labels
    counts = np.bincount(labels, minlength=len(dataset.classes))
    least = np.full(len(counts), ALIKE[dataset.kind])
    distinct, across = twins == rows, labels[first] != labels[second]
    for stricter in (*STRICTER, None):
        near = cosines >= np.maximum(least[labels[first]], least[labels[second]])
        chains = components(len(rows), (first[near & ~across], second[near & ~across]))
        # A long chain is a video, and two signs filmed before one wall are alike but no copies.
        filmed = np.bincount(chains)[chains] > SMALL_CLUSTER
        near &= ~across | ((cosines >= ALIKE_ACROSS_CLASSES) & ~filmed[first] & ~filmed[second])
        clusters = components(len(rows), (rows, twins), (first[near], second[near]))
        # Where one chain takes in most of a class, as with digits, likeness is what the class
        # looks like and no sign of copying.
        cells, sizes = np.unique((clusters * len(counts) + labels)[distinct], return_counts=True)
        of_class = cells % len(counts)
        swollen = of_class[sizes > np.maximum(MAX_CLUSTER * counts[of_class], SMALL_CLUSTER)]
        if stricter is None or not len(swollen):
            break
        least[swollen] = np.maximum(least[swollen], stricter)
    uniform = tuple(dataset.classes[c] for c in np.flatnonzero(least > ALIKE[dataset.kind]))
    return Duplicates(twins, clusters, uniform)


def components(size: int, *links: tuple[NDArray[np.intp], NDArray[np.intp]]) -> NDArray[np.intp]:
    """A number for each item, shared by those that the links join."""
    first, second = (np.concatenate(ends) for ends in zip(*links, strict=True))
    graph = coo_array((np.ones(len(first), bool), (first, second)), shape=(size, size))
    return np.asarray(connected_components(graph, directed=False)[1], np.intp)


def _pairs(dataset: Dataset, survey: Survey, rows: NDArray[np.intp]) -> Pairs:
    rows = rows[survey.usable[rows]]
    rows = rows[np.argsort(survey.digests[rows])]  # so that the files' order changes nothing
    sketches = survey.sketches[rows]
    if dataset.kind == "image":
        sketches, rows = np.concatenate([sketches, sketches * MIRROR]), np.tile(rows, 2)
    first, second, cosines = alike_pairs(sketches, least=ALIKE[dataset.kind])
    return rows[first], rows[second], cosines
