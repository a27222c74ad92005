"""Counts what a data set holds, and picks out the items with problems."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from evenhand.core.categorical import MISSING, Categorical
from evenhand.core.errors import BadInput, Unusable
from evenhand.core.prediction_log import UNKNOWN
from evenhand.training.audit.result import SplitCounts
from evenhand.training.data.dataset import SPLITS, TEST, TRAIN, VALIDATION, Dataset, RowIndices
from evenhand.training.data.duplicates import Duplicates, find_duplicates
from evenhand.training.data.profile import DataProfile, profile_dataset
from evenhand.training.data.seen import of_seen_subjects
from evenhand.training.data.splits import make_splits

MAX_COMPARED = 256


@dataclass(frozen=True, slots=True)
class Inspection:
    """A data set with its profile, duplicates and splits, which the audit then queries."""

    dataset: Dataset
    profile: DataProfile
    duplicates: Duplicates
    splits: NDArray[np.int8]
    unsplittable: str | None

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        profile = profile_dataset(dataset)
        duplicates = find_duplicates(dataset, profile)
        splits, unsplittable = np.maximum(dataset.splits, TRAIN), None
        if not dataset.has_splits:
            try:
                splits = make_splits(dataset, profile, duplicates)
            except BadInput as refusal:
                unsplittable = f"{refusal.message}."
        return cls(dataset, profile, duplicates, splits, unsplittable)

    @property
    def split_rows(self) -> dict[str, NDArray[np.bool_]]:
        """The rows of each split that has any."""
        return {SPLITS[split]: self.splits == split for split in np.unique(self.splits)}

    @property
    def blank(self) -> RowIndices:
        """Pictures of nothing, silent clips and empty texts."""
        blank = self.profile.readable & ~self.profile.usable
        blank[[row for row, why in self.profile.refusals.items() if isinstance(why, Unusable)]] = 1
        return np.flatnonzero(blank)

    @property
    def unreadable(self) -> dict[int, str]:
        refusals = self.profile.refusals.items()
        return {row: why.message for row, why in refusals if not isinstance(why, Unusable)}

    def count(self, rows: NDArray[np.bool_]) -> SplitCounts:
        dataset = self.dataset
        counts = np.bincount(dataset.labels[rows], minlength=len(dataset.classes))
        subjects = shared = brightness = None
        if dataset.subjects is not None:
            codes = dataset.subjects.codes
            present = np.setdiff1d(codes[rows], [MISSING])
            subjects = len(present)
            shared = int(np.isin(present, codes[(self.splits == TRAIN) & ~rows]).sum())
        if dataset.kind == "image" and (seen := rows & self.profile.readable).any():
            brightness = float(self.profile.brightness[seen].mean())
        groups = {**self.profile.measured, **dataset.groups}
        return SplitCounts(
            items=int(rows.sum()),
            classes=dict(zip(dataset.classes, counts.tolist(), strict=True)),
            imbalance=counts.max() / counts.min() if counts.all() else None,
            groups={name: self._by_group(column, rows) for name, column in groups.items()},
            subjects=subjects,
            shared_subjects=shared,
            brightness=brightness,
        )

    def leaks(self) -> list[tuple[int, int, bool]]:
        """Each leaked row, the closest row of train, and whether the two are identical."""
        train, duplicates = self.splits == TRAIN, self.duplicates
        exact, near = duplicates.leaks(train)
        sources = np.flatnonzero(train)
        originals = dict(zip(duplicates.originals[sources].tolist(), sources.tolist(), strict=True))
        wanted = train & np.isin(duplicates.clusters, duplicates.clusters[near])
        clusters = {
            duplicates.clusters[s[0]]: s for s in _rows_by_id(duplicates.clusters, wanted, 1)
        }
        found = []
        for row in np.flatnonzero((exact | near) & ~train).tolist():
            if exact[row]:
                found.append((row, originals[duplicates.originals[row]], True))
                continue
            alike = clusters[duplicates.clusters[row]][:MAX_COMPARED]
            cosines = self.profile.descriptors[alike] @ self.profile.descriptors[row].astype(
                np.float32
            )
            found.append((row, int(alike[cosines.argmax()]), False))
        return found

    def leaked_by_subject(self) -> NDArray[np.bool_]:
        """The items with no duplicate in train whose subject is there."""
        return self._of_subjects_in(TRAIN) & ~self._duplicated_in(TRAIN)

    def test_in_validation(self) -> int:
        by_train, by_validation = (
            self._duplicated_in(split) | self._of_subjects_in(split)
            for split in (TRAIN, VALIDATION)
        )
        return int((by_validation & ~by_train & (self.splits == TEST)).sum())

    def conflicts(self) -> list[RowIndices]:
        originals, labels = self.duplicates.originals, self.dataset.labels
        return _rows_by_id(originals, np.isin(originals, originals[labels != labels[originals]]))

    def exact_sets(self) -> list[RowIndices]:
        return _rows_by_id(self.duplicates.originals, self.profile.usable)

    def near_sets(self) -> list[RowIndices]:
        originals = self.duplicates.originals
        return _rows_by_id(self.duplicates.clusters, originals == np.arange(len(originals)))

    def _duplicated_in(self, split: int) -> NDArray[np.bool_]:
        return np.asarray(np.logical_or(*self.duplicates.leaks(self.splits == split)))

    def _of_subjects_in(self, split: int) -> NDArray[np.bool_]:
        rows = self.splits == split
        return of_seen_subjects(self.dataset, self.profile, self.duplicates, train=rows)

    def _by_group(self, column: Categorical, rows: NDArray[np.bool_]) -> dict[str, dict[str, int]]:
        classes = self.dataset.classes
        rows = rows & self.profile.readable
        cells = (column.codes[rows].astype(np.intp) + 1) * len(classes) + self.dataset.labels[rows]
        table: dict[str, dict[str, int]] = {}
        names = (UNKNOWN, *column.values)
        for cell, count in zip(*np.unique(cells, return_counts=True), strict=True):
            counts = table.setdefault(names[cell // len(classes)], {})
            name = classes[cell % len(classes)]
            counts[name] = counts.get(name, 0) + int(count)
        return dict(sorted(table.items()))


def _rows_by_id(
    ids: NDArray[np.intp], among: NDArray[np.bool_], min_size: int = 2
) -> list[RowIndices]:
    """The sets of rows that share an id, largest first."""
    rows = np.flatnonzero(among & (np.bincount(ids, among)[ids] >= min_size))
    rows = rows[np.argsort(ids[rows], kind="stable")]
    sets = np.split(rows, np.flatnonzero(np.diff(ids[rows])) + 1) if len(rows) else []
    return sorted(sets, key=len, reverse=True)
