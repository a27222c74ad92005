"""Reads soft labels: how several raters labelled each training item, in a table like FER+'s."""

import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from evenhand.core.errors import BadInput
from evenhand.core.names import name_key
from evenhand.core.tables import read_table
from evenhand.training.data.examples import Examples
from evenhand.training.data.readers.manifest_columns import PATH, paths_in

PREFIX = "votes_"


def read_votes(file: Path, items: Examples) -> NDArray[np.float32]:
    """Each item's share of the votes in each `votes_…` column; all zero for one that has none.

    Rows are matched by path, and those of one path are added up. Rows of other items, such as
    those of validation and test, are not used.
    """
    table = read_table(file, expect=PATH)
    paths = paths_in(table)
    names = sorted(
        (name for name in table.names if name_key(name).startswith(PREFIX)), key=name_key
    )
    if len(names) < 2:
        raise BadInput(
            f"{file} needs a column for each answer, such as {PREFIX}cat and {PREFIX}dog; "
            f"{table.listing()}"
        )
    counts = np.nan_to_num(np.column_stack([table.numbers(table.require(n)) for n in names]))
    table.refuse(counts.min(axis=1) < 0, "a count of votes is below zero")

    places = {path: place for place, path in enumerate(dict.fromkeys(items.paths))}
    totals = np.zeros((len(places) + 1, len(names)))
    np.add.at(totals, np.array([places.get(path, -1) for path in paths], np.intp), counts)
    votes = totals[[places[path] for path in items.paths]]
    cast = votes.sum(axis=1, keepdims=True)
    if not cast.any():
        raise BadInput(f"{file} has no vote for a training item, such as {items.paths[0]!r}")
    print(f"{np.count_nonzero(cast):,} of {len(items):,} items have votes.", file=sys.stderr)
    shares: NDArray[np.float32] = (votes / np.where(cast, cast, 1)).astype(np.float32)
    return shares
