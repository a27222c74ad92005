"""A column of text with few distinct values, stored as integer codes."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

MISSING = -1
"""The code of an empty cell."""


@dataclass(frozen=True, slots=True)
class Categorical:
    """Each cell as an index into `values`, like a pandas `Categorical`."""

    codes: NDArray[np.int32]
    values: tuple[str, ...]

    @classmethod
    def of(cls, cells: Iterable[str | None]) -> Self:
        index: dict[str, int] = {}
        codes = [index.setdefault(cell, len(index)) if cell else MISSING for cell in cells]
        return cls(np.array(codes, np.int32), tuple(index))

    def recode(self, index: dict[str, int]) -> NDArray[np.int32]:
        """The codes under the numbering `index`. Values that it lacks are added to it."""
        numbers = [index.setdefault(value, len(index)) for value in self.values]
        return np.array([*numbers, MISSING], np.int32)[self.codes]
