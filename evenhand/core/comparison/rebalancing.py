"""Tells a rebalanced model from a worse one.

Rebalancing buys recall on rare classes with recall on common ones. So it lowers plain accuracy, in
all and in every group. These functions say whether that trade was made, and what it explains.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from evenhand.core.comparison.paired import PairedItems, PairedTests
from evenhand.core.metrics.sums import Codes, Floats

ALPHA = 0.05
MIN_RELATIVE_SIZE = 0.5
"""A class pays for a rebalance if it is at least this common, beside the classes that gain."""
MAX_OVERSHOOT = 0.3
"""How far its recall may end below theirs."""
PRIOR_ITEMS = 3
"""The rise must hold with this many unchanged items added to each class, or it rests on a few."""
UNEVENNESS = 3
"""One threshold can cost a group this many times what it costs the same class in the others."""
MIN_CELL_ROWS = 20
"""A class within a group is judged, and can speak for that group, from this many items."""
MAX_SHARE_LOST = 0.5
"""Of a class's recall in one group, unless the whole class loses a larger share."""
STANDARD_ERRORS = 2
"""How far chance may understate what a class loses in the other groups."""


@dataclass(frozen=True, slots=True)
class Rebalancing:
    """A rise in balanced accuracy, and the best evidence that any classes really gained."""

    rise: float
    gain: float
    """In the mean recall of the rare classes, or of all that did not clearly fall."""
    margin: float
    """The gain that chance explains."""
    rests_on_few: bool

    @classmethod
    def find(cls, items: PairedItems, fell: NDArray[np.bool_]) -> Self | None:
        """None unless balanced accuracy rose. `fell` marks the classes that clearly did."""
        sizes = np.bincount(items.label, minlength=len(fell))
        present = sizes > 0
        gains = np.bincount(items.label, items.after.astype(np.float64) - items.before, len(fell))
        rise = float(np.mean(gains[present] / sizes[present]))
        if rise < 1e-9:
            return None
        fragile = bool((gains / (sizes + PRIOR_ITEMS)).sum() <= 0)
        found = []
        for chosen in (present & ~fell, present & (sizes < sizes[present].mean())):
            if chosen.any():
                test = PairedTests.balanced_accuracy(items[chosen[items.label]])
                margin = test.margin(np.array([ALPHA]))
                few = fragile or 0.5 ** test.discordant.item() > ALPHA
                found.append(cls(rise, -test.loss.item(), margin.item(), few))
        found = [one for one in found if one.gain > 0]
        return max(found, key=lambda one: one.gain / one.margin, default=None)

    @property
    def proved(self) -> bool:
        return self.gain > self.margin and not self.rests_on_few

    def is_shared_by(self, group: PairedItems, tolerance: float) -> bool:
        """Whether a group's own balanced accuracy is proved to rise, and by about as much.

        One shift of a threshold costs some groups more accuracy than others. Such a group is no
        worse for that. Only classes with `MIN_CELL_ROWS` items in the group are weighed.
        """
        group = group[np.bincount(group.label)[group.label] >= MIN_CELL_ROWS]
        if not len(group):
            return False
        test = PairedTests.balanced_accuracy(group)
        return -test.loss.item() > max(test.margin(np.array([ALPHA])).item(), self.rise - tolerance)

    def shortfall(self, power: float) -> float:
        """How many times too wide the margin is, to prove such a gain with the chance `power`."""
        needed = self.margin * (1 + ndtri(power) / ndtri(1 - ALPHA)) / self.gain
        return max(float(needed), 2.0 * self.rests_on_few)


def recall_floors(classes: PairedTests) -> Floats:
    """The recall that each class may fall to: a common one, the worst recall before.

    It must also end near the classes that gain, since a rebalance evens recalls out. A rare class
    may not fall, so its floor is 1.
    """
    gains = np.maximum(-classes.loss, 0)
    typical_size = np.exp(np.average(np.log(classes.rows), weights=gains))
    common = classes.rows >= MIN_RELATIVE_SIZE * typical_size
    # Two imagined hits, so that a class of one missed item does not set the floor at 0.
    worst = ((classes.before * classes.rows + 2) / (classes.rows + 2)).min()
    reached = np.average(classes.after, weights=gains * classes.rows)
    return np.where(common, max(worst, reached - MAX_OVERSHOOT), 1.0)


def group_allowances(
    items: PairedItems, group: Codes, floors: Floats, shared: NDArray[np.bool_]
) -> tuple[Floats, Floats]:
    """The loss that is explained in each group, and in each class within each group.

    The second is a table of groups by classes. `shared` marks the groups that gain as the whole
    set does, whose classes may fall to the `floors` too.
    """
    keys, cell, rows = np.unique(
        group * len(floors) + items.label, return_inverse=True, return_counts=True
    )
    of_group, of_class = np.divmod(keys, len(floors))
    lost = items.before.astype(np.float64) - items.after
    loss = np.bincount(cell, lost) / rows
    class_rows = np.bincount(items.label)[of_class]
    class_before, class_loss, discordance = (
        np.bincount(items.label, values)[of_class] / class_rows
        for values in (items.before, lost, np.abs(lost))
    )
    # A class is expected to lose here what it loses in all, unless it clearly loses less elsewhere.
    others = np.maximum(class_rows - rows, 1)
    elsewhere = (class_loss * class_rows - loss * rows) / others
    at_most = elsewhere + STANDARD_ERRORS * np.sqrt(discordance / others)
    expected = np.minimum(class_loss, np.maximum(class_before - floors[of_class], 0))
    expected = np.minimum(expected, at_most)

    judged, before = rows >= MIN_CELL_ROWS, np.bincount(cell, items.before) / rows
    share = np.maximum(class_loss / np.maximum(class_before, 1e-9), MAX_SHARE_LOST)
    expected = np.where(judged, np.minimum(expected, share * before), expected)
    to_floor = np.where(judged, np.maximum(expected, before - floors[of_class]), expected)
    # Room that one class leaves above its floor does not pay for another.
    explained = np.where(shared[of_group], np.clip(loss, expected, to_floor), expected)
    in_groups = np.bincount(of_group, explained * rows) / np.bincount(group)
    in_cells = np.zeros((len(shared), len(floors)))
    in_cells[of_group, of_class] = np.where(
        shared[of_group], to_floor, np.clip(UNEVENNESS * elsewhere, expected, to_floor)
    )
    return np.maximum(in_groups, 0), np.maximum(in_cells, 0)
