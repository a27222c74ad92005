"""The items that a fit learns of at second hand: through its teachers and its first weights."""

import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from evenhand.core.errors import BadInput
from evenhand.training.data.seen import NO_DIGESTS, has_digests, learnt_digests
from evenhand.training.fitting.distillation import find_teacher
from evenhand.training.recipe import Recipe


def inherited_digests(recipe: Recipe) -> NDArray[np.uint64]:
    """A source that keeps no record of its items, or is not here, is named on standard error."""
    digests = NO_DIGESTS
    for name in recipe.teachers:
        folder = None
        with suppress(BadInput):
            folder = find_teacher(name)[0]
        digests = np.union1d(digests, _digests(folder, f"--teacher {name}"))
    if start := recipe.start_from:
        digests = np.union1d(digests, _digests(Path(start), f"--start-from {start}"))
    return digests


def _digests(folder: Path | None, source: str) -> NDArray[np.uint64]:
    if folder and has_digests(folder):
        return learnt_digests(folder)
    print(
        f"There is no record of what {source} was trained on, so it is not checked for leaks. "
        "If it saw held-out items, their scores will flatter this model.",
        file=sys.stderr,
    )
    return NO_DIGESTS
