"""The ways in which rows are split into groups to compare: by one attribute, or by two at once."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, compress
from typing import NamedTuple

import numpy as np

from evenhand.core.group_registry import GroupRegistry
from evenhand.core.groups import CROSS
from evenhand.monitoring.detection.arrays import Floats, Ints
from evenhand.monitoring.detection.row_history import GROUP_PREFIX, RowHistory

FEW_GROUPS, MIN_GROUP_ROWS = 34, 8
"""Many groups make the tests rarer, so past this many, those with next to no rows are pooled."""
MAX_CROSSED_CELLS = 8_192
"""A pair of attributes is searched while its crossings, times the classes, are at most this."""


class Attribute(NamedTuple):
    """One attribute's groups to compare. The first holds the rows that name none."""

    name: str
    groups: tuple[str, ...]
    """Empty for the pool of tiny groups, which is not judged."""
    places: Ints
    """For each of the registry's codes, its place in `groups`."""


@dataclass(frozen=True, slots=True)
class GroupSplit:
    """The groups of one attribute, or the crossings of two that nobody declared."""

    parts: tuple[Attribute, ...]
    searched: int = 1
    """The number of splits that share a test's false-alarm budget."""

    @property
    def attribute(self) -> str:
        return CROSS.join(part.name for part in self.parts)

    @property
    def is_crossing(self) -> bool:
        return len(self.parts) > 1

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(part.groups) for part in self.parts)

    def __len__(self) -> int:
        return math.prod(self.shape)

    def names(self) -> list[str]:
        """Of each group. It is empty for one that is not judged."""
        if not self.is_crossing:
            return list(self.parts[0].groups)
        first, second = (("", *part.groups[1:]) for part in self.parts)
        return [a + CROSS + b if a and b else "" for a in first for b in second]

    def codes(self, history: RowHistory, rows: slice) -> Ints:
        first, *rest = (p.places[history.codes(GROUP_PREFIX + p.name, rows)] for p in self.parts)
        return first * self.shape[1] + rest[0] if rest else first

    def others(self, counts: Floats, side: int) -> Floats:
        """For counts by window and group, those of the rows that each group is compared with.

        An attribute has one side: its other groups. A crossing has a side for each of its two
        groups: the rest of that group. It must trail both, so that neither explains it alone.
        """
        table = counts.reshape(len(counts), *self.shape, -1)
        return (table.sum(axis=len(self.parts) - side, keepdims=True) - table).reshape(counts.shape)

    def others_name(self, code: int, side: int) -> str:
        if not self.is_crossing:
            return "the rest"
        part = self.parts[side]
        return f"the rest of {part.name}={part.groups[divmod(code, self.shape[1])[side]]}"


def group_splits(groups: GroupRegistry, history: RowHistory, classes: int) -> Iterator[GroupSplit]:
    attributes = [
        _attribute(name, values, history)
        for name, values in groups.values.items()
        if GROUP_PREFIX + name in history.columns
    ]
    yield from (GroupSplit((attribute,)) for attribute in attributes)
    declared = [set(parts) for parts in groups.crossings.values()]
    single = [a for a in attributes if a.name not in groups.crossings and len(a.groups) > 2]
    pairs = [
        (a, b)
        for a, b in combinations(single, 2)
        if {a.name, b.name} not in declared
        and a.name + CROSS + b.name not in groups.values
        and len(a.groups) * len(b.groups) * classes <= MAX_CROSSED_CELLS
    ]
    yield from (GroupSplit(pair, len(pairs)) for pair in pairs)


def _attribute(name: str, groups: tuple[str, ...], history: RowHistory) -> Attribute:
    if len(groups) <= FEW_GROUPS:
        return Attribute(name, groups, np.arange(len(groups)))
    kept = np.bincount(history.codes(GROUP_PREFIX + name), minlength=len(groups)) >= MIN_GROUP_ROWS
    if kept[0]:  # the rows that name no group stay first, and the pool comes last
        places = np.where(kept, kept.cumsum() - 1, kept.sum())
        return Attribute(name, (*compress(groups, kept), ""), places)
    return Attribute(name, ("", *compress(groups, kept)), kept.cumsum() * kept)
