"""Finds exact and near duplicates, and the items that they leak from one split into another."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from evenhand.training.data.dataset import Dataset
from evenhand.training.data.profile import DataProfile
from evenhand.training.data.similarity import MIRROR, SimilarPairs, similar_pairs

MIN_COSINE = {"image": 0.85, "speech": 0.98, "text": 0.9}
"""The cosine from which two items of one class are near-duplicates."""
MIN_COSINE_ACROSS_CLASSES = 0.9
"""Higher, since there are many more such pairs to be alike by chance."""
STRICTER_COSINES = (0.9, 0.95, 0.98, 0.995, 2.0)
MAX_CLUSTER_SHARE = 0.6
SMALL_CLUSTER = 10


@dataclass(frozen=True, slots=True)
class Duplicates:
    """Which items of a data set are exact duplicates, and which are near duplicates."""

    originals: NDArray[np.intp]
    """For each item, the row of the first item with the same content."""
    clusters: NDArray[np.intp]
    """Items with the same number are joined by a chain of exact and near duplicates."""
    homogeneous: tuple[str, ...]
    """Classes whose items are all so alike that a stricter measure was needed."""

    @property
    def notes(self) -> list[str]:
        if not self.homogeneous:
            return []
        return [
            f"Most items of {', '.join(self.homogeneous)} look alike, so only the closest count as "
            "near-duplicates. If they are frames of a few videos, name each video with --subject."
        ]

    def leaks(self, seen: NDArray[np.bool_]) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Which items have an exact duplicate among `seen`, and which others a near duplicate."""
        exact = np.isin(self.originals, self.originals[seen])
        return exact, np.isin(self.clusters, self.clusters[seen]) & ~exact


def find_duplicates(dataset: Dataset, profile: DataProfile) -> Duplicates:
    rows = np.arange(len(dataset))
    _, firsts, inverse = np.unique(profile.digests, return_index=True, return_inverse=True)
    originals = np.where(profile.readable, firsts[inverse], rows)
    first, second, cosines = _pairs(dataset, profile, np.flatnonzero(originals == rows))
    labels = dataset.labels
    counts = np.bincount(labels, minlength=len(dataset.classes))
    thresholds = np.full(len(counts), MIN_COSINE[dataset.kind])
    distinct, across = originals == rows, labels[first] != labels[second]
    for stricter in (*STRICTER_COSINES, None):
        near = cosines >= np.maximum(thresholds[labels[first]], thresholds[labels[second]])
        chains = component_ids(len(rows), (first[near & ~across], second[near & ~across]))
        # A long chain is a video. Videos of two classes with one background are not copies.
        in_video = np.bincount(chains)[chains] > SMALL_CLUSTER
        near &= ~across | (
            (cosines >= MIN_COSINE_ACROSS_CLASSES) & ~in_video[first] & ~in_video[second]
        )
        clusters = component_ids(len(rows), (rows, originals), (first[near], second[near]))
        # Where one chain takes in most of a class, as with digits, its items are similar by
        # nature, not because they were copied. Such a class gets a stricter threshold.
        cells, sizes = np.unique((clusters * len(counts) + labels)[distinct], return_counts=True)
        of_class = cells % len(counts)
        oversized = of_class[
            sizes > np.maximum(MAX_CLUSTER_SHARE * counts[of_class], SMALL_CLUSTER)
        ]
        if stricter is None or not len(oversized):
            break
        thresholds[oversized] = np.maximum(thresholds[oversized], stricter)
    homogeneous = tuple(
        dataset.classes[c] for c in np.flatnonzero(thresholds > MIN_COSINE[dataset.kind])
    )
    return Duplicates(originals, clusters, homogeneous)


def component_ids(size: int, *links: tuple[NDArray[np.intp], NDArray[np.intp]]) -> NDArray[np.intp]:
    """Each item's connected component in the graph whose edges are `links`."""
    first, second = (np.concatenate(ends) for ends in zip(*links, strict=True))
    graph = coo_array((np.ones(len(first), bool), (first, second)), shape=(size, size))
    return np.asarray(connected_components(graph, directed=False)[1], np.intp)


def _pairs(dataset: Dataset, profile: DataProfile, rows: NDArray[np.intp]) -> SimilarPairs:
    rows = rows[profile.usable[rows]]
    rows = rows[np.argsort(profile.digests[rows])]  # so that the files' order changes nothing
    descriptors = profile.descriptors[rows]
    if dataset.kind == "image":
        descriptors, rows = np.concatenate([descriptors, descriptors * MIRROR]), np.tile(rows, 2)
    first, second, cosines = similar_pairs(descriptors, min_cosine=MIN_COSINE[dataset.kind])
    return rows[first], rows[second], cosines
