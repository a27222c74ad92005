"""The items that a fit learns of at second hand: through its teachers and its first weights."""

import sys
from pathlib import Path

import numpy as np

from evenhand.core.errors import BadInput
from evenhand.service.model.artefact import Manifest
from evenhand.training.data.seen import (
    NO_DIGESTS,
    Lineage,
    has_digests,
    knows_its_sources,
    learnt_digests,
)
from evenhand.training.fitting.distillation import find_teacher
from evenhand.training.fitting.fit_record import FitRecord
from evenhand.training.recipe import Recipe


def lineage_of(recipe: Recipe) -> Lineage:
    """A source whose record is missing or incomplete is named on standard error."""
    sources = [_passed_on(name, "--teacher") for name in recipe.teachers]
    if recipe.start_from:
        sources.append(_passed_on(recipe.start_from, "--start-from"))
    digests = np.concatenate([NO_DIGESTS, *(source.digests for source in sources)])
    return Lineage(np.unique(digests), all(source.complete for source in sources))


def recorded_lineage(folder: Path, about: FitRecord | Manifest) -> Lineage:
    """All that a fit or a stored model learnt from, as far as its folder says."""
    complete = has_digests(folder) and knows_its_sources(folder, dict(about.recipe))
    return Lineage(learnt_digests(folder), complete)


def _passed_on(name: str, option: str) -> Lineage:
    try:
        source = find_teacher(name)
    except BadInput:  # It need not be on the machine that exports.
        lineage = Lineage(NO_DIGESTS, complete=False)
    else:
        lineage = recorded_lineage(*source)
    if not lineage.complete:
        what = "all that" if len(lineage.digests) else "what"
        print(
            f"There is no record of {what} {option} {name} was trained on, so that is not checked "
            "for leaks. If it saw held-out items, their scores will flatter this model.",
            file=sys.stderr,
        )
    return lineage
