"""Count what a data set holds, and pick out the offending items."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from evenhand.core.categorical import MISSING, Categorical
from evenhand.core.errors import BadInput, Unusable
from evenhand.core.prediction_log import UNKNOWN
from evenhand.training.audit.result import Split
from evenhand.training.data.dataset import SPLITS, TEST, TRAIN, VALIDATION, Dataset
from evenhand.training.data.duplicates import Duplicates, find_duplicates
from evenhand.training.data.splits import make_splits
from evenhand.training.data.survey import Survey, survey

Rows = NDArray[np.intp]
MAX_COMPARED = 256


@dataclass(frozen=True, slots=True)
class Inspection:
    dataset: Dataset
    survey: Survey
    duplicates: Duplicates
    splits: NDArray[np.int8]
    unsplittable: str | None

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        surveyed = survey(dataset)
        duplicates = find_duplicates(dataset, surveyed)
        splits, unsplittable = np.maximum(dataset.splits, TRAIN), None
        if not dataset.has_splits:
            try:
                splits = make_splits(dataset, surveyed, duplicates)
            except BadInput as refusal:
                unsplittable = f"{refusal.message}."
        return cls(dataset, surveyed, duplicates, splits, unsplittable)

    @property
    def parts(self) -> dict[str, NDArray[np.bool_]]:
        """The rows of each split that has any."""
        return {SPLITS[split]: self.splits == split for split in np.unique(self.splits)}

    @property
    def blank(self) -> Rows:
        """Pictures of nothing, silent clips and empty texts."""
        blank = self.survey.readable & ~self.survey.usable
        blank[[row for row, why in self.survey.refusals.items() if isinstance(why, Unusable)]] = 1
        return np.flatnonzero(blank)

    @property
    def unreadable(self) -> dict[int, str]:
        refusals = self.survey.refusals.items()
        return {row: why.message for row, why in refusals if not isinstance(why, Unusable)}

    def count(self, rows: NDArray[np.bool_]) -> Split:
        dataset = self.dataset
        counts = np.bincount(dataset.labels[rows], minlength=len(dataset.classes))
        subjects = shared = brightness = None
        if dataset.subjects is not None:
            codes = dataset.subjects.codes
            present = np.setdiff1d(codes[rows], [MISSING])
            subjects = len(present)
            shared = int(np.isin(present, codes[(self.splits == TRAIN) & ~rows]).sum())
        if dataset.kind == "image" and (seen := rows & self.survey.readable).any():
            brightness = float(self.survey.brightness[seen].mean())
        groups = {**self.survey.measured, **dataset.groups}
        return Split(
            items=int(rows.sum()),
            classes=dict(zip(dataset.classes, counts.tolist(), strict=True)),
            imbalance=counts.max() / counts.min() if counts.all() else None,
            groups={name: self._by_group(column, rows) for name, column in groups.items()},
            subjects=subjects,
            shared_subjects=shared,
            brightness=brightness,
        )

    def leaks(self) -> list[tuple[int, int, bool]]:
        """Each leaked row, the closest row of train, and whether the two are twins."""
        train, duplicates = self.splits == TRAIN, self.duplicates
        exact, near = duplicates.leaks(train)
        sources = np.flatnonzero(train)
        twins = dict(zip(duplicates.twins[sources].tolist(), sources.tolist(), strict=True))
        wanted = train & np.isin(duplicates.clusters, duplicates.clusters[near])
        clusters = {duplicates.clusters[s[0]]: s for s in _sets(duplicates.clusters, wanted, 1)}
        found = []
        for row in np.flatnonzero((exact | near) & ~train).tolist():
            if exact[row]:
                found.append((row, twins[duplicates.twins[row]], True))
                continue
            alike = clusters[duplicates.clusters[row]][:MAX_COMPARED]
            cosines = self.survey.sketches[alike] @ self.survey.sketches[row].astype(np.float32)
            found.append((row, int(alike[cosines.argmax()]), False))
        return found

    def test_in_validation(self) -> int:
        by_train, by_validation = (
            np.logical_or(*self.duplicates.leaks(self.splits == split))
            for split in (TRAIN, VALIDATION)
        )
        return int((by_validation & ~by_train & (self.splits == TEST)).sum())

    def conflicts(self) -> list[Rows]:
        twins, labels = self.duplicates.twins, self.dataset.labels
        return _sets(twins, np.isin(twins, twins[labels != labels[twins]]))

    def twin_sets(self) -> list[Rows]:
        return _sets(self.duplicates.twins, self.survey.usable)

    def near_sets(self) -> list[Rows]:
        twins = self.duplicates.twins
        return _sets(self.duplicates.clusters, twins == np.arange(len(twins)))

    def _by_group(self, column: Categorical, rows: NDArray[np.bool_]) -> dict[str, dict[str, int]]:
        classes = self.dataset.classes
        rows = rows & self.survey.readable
        cells = (column.codes[rows].astype(np.intp) + 1) * len(classes) + self.dataset.labels[rows]
        table: dict[str, dict[str, int]] = {}
        names = (UNKNOWN, *column.values)
        for cell, count in zip(*np.unique(cells, return_counts=True), strict=True):
            counts = table.setdefault(names[cell // len(classes)], {})
            name = classes[cell % len(classes)]
            counts[name] = counts.get(name, 0) + int(count)
        return dict(sorted(table.items()))


def _sets(numbers: NDArray[np.intp], among: NDArray[np.bool_], least: int = 2) -> list[Rows]:
    """The rows that share a number, largest set first."""
    rows = np.flatnonzero(among & (np.bincount(numbers, among)[numbers] >= least))
    rows = rows[np.argsort(numbers[rows], kind="stable")]
    sets = np.split(rows, np.flatnonzero(np.diff(numbers[rows])) + 1) if len(rows) else []
    return sorted(sets, key=len, reverse=True)
