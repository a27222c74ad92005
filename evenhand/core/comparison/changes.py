"""Judges how each figure changed from one model to the next: in all, by class and by group."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evenhand.core.categorical import Categorical
from evenhand.core.comparison.multiplicity import cell_weights, levels
from evenhand.core.comparison.paired import PairedItems, PairedTests
from evenhand.core.comparison.rebalancing import ALPHA as TRADE_ALPHA
from evenhand.core.comparison.rebalancing import (
    MIN_CELL_ROWS,
    Rebalancing,
    group_allowances,
    recall_floors,
)
from evenhand.core.metrics.sums import Codes, Floats, cluster_codes
from evenhand.core.prediction_log import UNKNOWN, PredictionLog

Kind = Literal["balanced accuracy", "accuracy", "class", "group", "class in group"]
Finding = Literal["worse", "inconclusive", "rebalanced", "unproved", "held"]
"""`rebalanced` and `unproved` are losses over the tolerance that do not count against a model."""

TOLERANCE = 0.05
"""A smaller loss counts only in balanced accuracy."""
ALPHA = 0.05
"""The chance of finding an equally good model worse, over all comparisons."""
DOUBT_ALPHA = 0.08
"""The chance of finding it worse or inconclusive, from `FULL_SET_ITEMS` items on."""
FULL_SET_ITEMS = 1000
"""A smaller set can vouch for less, so its `DOUBT_ALPHA` grows in proportion."""
SHARES: Mapping[Kind, float] = {
    "balanced accuracy": 0.1,
    "accuracy": 0.1,
    "class": 0.1,
    "group": 0.65,
    "class in group": 0.05,
}
"""Of each alpha."""
LARGE_LOSS = 0.25
"""A rebalance explains a larger loss only if its rise in balanced accuracy is proved."""
POWER = 0.8
"""The chance that `items_needed` items prove a loss of the size that was seen."""
ROUNDING = 1e-9


@dataclass(frozen=True, slots=True)
class Change:
    """One figure of two models on the same items, and what its change amounts to."""

    kind: Kind
    attribute: str | None
    name: str | None
    """Of the class or the group."""
    rows: int
    before: float
    after: float
    margin: float | None
    """A larger loss is `worse`. None where no loss would be."""
    finding: Finding
    items_needed: int | None
    """If `inconclusive`, the size of a set with the same mix that would settle it."""
    within_class: str | None = None
    """For a `class in group`, whose `name` is the group's."""

    @property
    def loss(self) -> float:
        return self.before - self.after


class _Cell(NamedTuple):
    """One class within one group."""

    attribute: int
    group: int
    label: int


def compare_models(before: PredictionLog, after: PredictionLog) -> list[Change]:
    """Balanced accuracy, accuracy, every class, every group, and each class within a group.

    The logs hold the same items, each with a label and a prediction. Classes, groups and subjects
    are taken from `after`.
    """
    assert after.label is not None
    present, label = np.unique(after.label, return_inverse=True)
    subject = cluster_codes(after)
    items = PairedItems(
        before=before.predicted == before.label,
        after=after.predicted == after.label,
        label=label,
        subject=np.arange(len(after)) if subject is None else subject,
    )
    names: list[tuple[Kind, str | None, str | None]] = [
        ("balanced accuracy", None, None),
        ("accuracy", None, None),
        *(("class", None, after.classes[code]) for code in present),
    ]
    attributes: list[Codes] = []
    cells, cell_tests, cell_names = list[_Cell](), list[PairedTests](), []
    for attribute, column in after.groups.items():
        groups, codes = _groups(column)
        if len(groups) > 1:
            names += [("group", attribute, group) for group in groups]
            found, of_cells = _classes_in_groups(items, codes, len(attributes))
            cells, cell_tests = cells + found, [*cell_tests, of_cells]
            cell_names += [(attribute, groups[cell.group]) for cell in found]
            attributes.append(codes)
    within = [None] * len(names) + [after.classes[present[cell.label]] for cell in cells]
    names += [("class in group", *name) for name in cell_names]

    tests = PairedTests.concatenate(
        [
            PairedTests.balanced_accuracy(items),
            PairedTests.accuracy(items),
            *(PairedTests.by_cell(items, codes) for codes in (label, *attributes)),
            *cell_tests,
        ]
    )
    kinds = np.array([kind for kind, *_ in names])
    weights = np.zeros(len(tests))
    for kind, share in SHARES.items():
        weights[kinds == kind] = share * cell_weights(tests[kinds == kind])
    proof, doubt = _margins(tests, weights, kinds, len(items))
    losses = tests.loss - ROUNDING
    fell = losses > doubt
    allowances = np.zeros(len(tests))
    if trade := Rebalancing.find(items, fell[kinds == "class"]):
        allowances = _allowances(trade, items, attributes, cells, tests[kinds == "class"], fell)
    # A margin shrinks with the root of the items, so this loss is proved with `POWER` at this size.
    for_power = tests.margin(np.full(len(tests), 1 - POWER))
    provable = tests.margin(ALPHA * weights) + for_power

    rise, rise_margin = -tests.loss[0], tests.margin(np.full(len(tests), TRADE_ALPHA))[0]

    changes = []
    for row, (name, loss, allowed) in enumerate(zip(names, losses, allowances, strict=True)):
        excess = loss - allowed
        finding: Finding = "unproved" if loss > TOLERANCE else "held"
        shortfall = None
        if excess > proof[row]:
            finding = "worse"
        elif excess > doubt[row]:
            finding, shortfall = "inconclusive", provable[row] / excess
        elif fell[row] and trade and not trade.proved:
            finding, shortfall = "inconclusive", trade.shortfall(POWER)
        elif loss > max(doubt[row], LARGE_LOSS) and 0 < rise < rise_margin:
            finding, shortfall = "inconclusive", (rise_margin + for_power[0]) / rise
        elif fell[row]:
            finding = "rebalanced"
        margin = float(allowed + proof[row])
        changes.append(
            Change(
                *name,
                rows=int(tests.rows[row]),
                before=float(tests.before[row]),
                after=float(tests.after[row]),
                margin=margin if margin < 1 else None,
                finding=finding,
                items_needed=_items_needed(len(items), shortfall) if shortfall else None,
                within_class=within[row],
            )
        )
    return changes


def _groups(column: Categorical) -> tuple[list[str], Codes]:
    """The groups that have items, in order of name, and each item's index among them."""
    values, value_codes = np.unique([*column.values, UNKNOWN], return_inverse=True)
    present, codes = np.unique(value_codes[column.codes], return_inverse=True)
    return values[present].tolist(), codes


def _classes_in_groups(
    items: PairedItems, group: Codes, attribute: int
) -> tuple[list[_Cell], PairedTests]:
    """Those that are large enough, and are neither a whole class nor a whole group."""
    classes = items.label.max() + 1
    keys, cell, rows = np.unique(
        group * classes + items.label, return_inverse=True, return_counts=True
    )
    of_group, of_class = np.divmod(keys, classes)
    whole = np.minimum(np.bincount(group)[of_group], np.bincount(items.label)[of_class])
    kept = (rows >= MIN_CELL_ROWS) & (rows < whole)
    # The others are tested as one last cell, which is dropped.
    tests = PairedTests.by_cell(items, np.where(kept, kept.cumsum() - 1, kept.sum())[cell])
    pairs = zip(of_group[kept].tolist(), of_class[kept].tolist(), strict=True)
    return [_Cell(attribute, *pair) for pair in pairs], tests[np.arange(len(tests)) < kept.sum()]


def _margins(
    tests: PairedTests, weights: Floats, kinds: NDArray[np.str_], items: int
) -> tuple[Floats, Floats]:
    """The loss beyond which each figure is worse, and that beyond which it is in doubt."""
    tolerance = np.full(len(tests), TOLERANCE)
    strict = np.where(kinds == "balanced accuracy", 0, tolerance)
    to_prove = levels(tests, weights, strict, alpha=ALPHA)
    alpha = min(DOUBT_ALPHA * max(FULL_SET_ITEMS / items, 1), 1)
    to_doubt = levels(tests, weights, tolerance, alpha=alpha, spent=to_prove)
    proof = np.where(to_prove > 0, np.maximum(tests.margin(to_prove), strict), np.inf)
    doubt = np.where(to_doubt > 0, np.maximum(tests.margin(to_doubt), tolerance), np.inf)
    return proof, np.minimum(proof, doubt)


def _allowances(
    trade: Rebalancing,
    items: PairedItems,
    attributes: list[Codes],
    cells: list[_Cell],
    classes: PairedTests,
    fell: NDArray[np.bool_],
) -> Floats:
    """The part of each test's loss that the trade explains. `fell` marks losses beyond chance."""
    floors = recall_floors(classes)
    allowances = [0.0, math.inf, *np.maximum(classes.before - floors, 0)]
    fallen = list(compress(cells, fell[len(fell) - len(cells) :]))
    tables = []
    for attribute, codes in enumerate(attributes):
        # Only where something fell does it matter whether the group shares the gain.
        shared = fell[len(allowances) :][: codes.max() + 1].copy()
        shared[[cell.group for cell in fallen if cell.attribute == attribute]] = True
        for code in np.flatnonzero(shared):
            shared[code] = trade.is_shared_by(items[codes == code], TOLERANCE)
        in_groups, in_cells = group_allowances(items, codes, floors, shared)
        allowances += in_groups.tolist()
        tables.append(in_cells)
    return np.array(allowances + [tables[c.attribute][c.group, c.label] for c in cells])


def _items_needed(items: int, shortfall: float) -> int:
    """Rounded up to two digits. `shortfall` is how many times too wide the margin is."""
    needed = max(math.ceil(items * shortfall**2), items + 1)
    step = 10 ** max(len(str(needed)) - 2, 0)
    return int(math.ceil(needed / step) * step)
