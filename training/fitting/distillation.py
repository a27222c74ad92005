"""What a fit learns from besides its labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, slots=True)
class Guidance:
    teachers: Sequence[Any] = ()
    votes: NDArray[np.float32] | None = None
    """Training items by answers: each item's share of the votes."""
    first_weights: Sequence[NDArray[Any]] = ()

    def arrays(self) -> Iterator[NDArray[Any]]:
        """Every number in it, for a run's digest."""
        for teacher in self.teachers:
            yield from teacher.get_weights()
        yield from () if self.votes is None else (self.votes,)
        yield from self.first_weights


LABELS_ALONE = Guidance()
