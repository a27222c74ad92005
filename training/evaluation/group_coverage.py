"""Says which group columns of a test set could not be compared, in whole or in part."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from evenhand.core.categorical import Categorical
from evenhand.core.names import name_key
from evenhand.core.prediction_log import UNKNOWN

REMEDY = "Name the columns with --groups, or give --groups '' to do without."


@dataclass(frozen=True, slots=True)
class GroupCoverage:
    """Sentences for a verdict. The `doubts` make it inconclusive."""

    doubts: list[str]
    notes: list[str]

    @classmethod
    def of(cls, groups: Mapping[str, Categorical], expected: Sequence[str]) -> Self:
        """An `expected` column must be there, and name two groups or else every item's group."""
        wanted = {_key(name): name for name in expected}
        found = set(map(_key, groups))
        doubts, notes = list[str](), list[str]()
        if absent := [name for key, name in wanted.items() if key not in found]:
            doubts.append(
                f"Its groups by {', '.join(absent)} were not compared, as the data has no such "
                f"column. {REMEDY}"
            )
        for attribute, column in groups.items():
            values = np.array([*column.values, UNKNOWN])[column.codes]
            named, blank = np.unique(values[values != UNKNOWN]), (values == UNKNOWN).sum()
            lack = f"{blank:,} of the {len(values):,} items have no {attribute}"
            if len(named) < 2 and blank and _key(attribute) in wanted:
                doubts.append(f"Its groups by {attribute} were not compared, as {lack}. {REMEDY}")
            elif blank:
                notes.append(f"{lack}, and count as the group {UNKNOWN}.")
            elif len(named) == 1:
                notes.append(f"Every item has {attribute}={named[0]}, so no other was compared.")
        return cls(doubts, notes)


def _key(column: str) -> str:
    return name_key(column).removeprefix("group_")
