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
        worse for that.
        """
        test = PairedTests.balanced_accuracy(group)
        return -test.loss.item() > max(test.margin(np.array([ALPHA])).item(), self.rise - tolerance)

    def shortfall(self, power: float) -> float:
        """How many times too wide the margin is, to prove such a gain with the chance `power`."""
        needed = self.margin * (1 + ndtri(power) / ndtri(1 - ALPHA)) / self.gain
        return max(float(needed), 2.0 * self.rests_on_few)


def class_allowances(classes: PairedTests) -> Floats:
    """The recall that each class may give up: a common one, down to the worst recall before.

    It must also end near the classes that gain, since a rebalance evens recalls out.
    """
    gains = np.maximum(-classes.loss, 0)
    typical_size = np.exp(np.average(np.log(classes.rows), weights=gains))
    common = classes.rows >= MIN_RELATIVE_SIZE * typical_size
    # Two imagined hits, so that a class of one missed item does not set the floor at 0.
    worst = ((classes.before * classes.rows + 2) / (classes.rows + 2)).min()
    reached = np.average(classes.after, weights=gains * classes.rows)
    floor = max(worst, reached - MAX_OVERSHOOT)
    return np.asarray(np.maximum(classes.before - floor, 0) * common)


def cell_allowance(items: PairedItems, in_group: NDArray[np.bool_], label: int) -> float:
    """The recall that one class may give up in one group, by what it gives up in the others."""
    others = items[~in_group & (items.label == label)]
    return UNEVENNESS * max(float(others.before.mean() - others.after.mean()), 0)


def group_allowances(items: PairedItems, group: Codes) -> tuple[Floats, Floats]:
    """The accuracy that each group would lose if its classes fared as in the other groups.

    That is an estimate too, so this also gives the factor by which it widens the group's margin.
    A class that is in one group alone is left to that class's own comparison.
    """
    classes = items.label.max() + 1
    keys, cell = np.unique(group * classes + items.label, return_inverse=True)
    of_group, of_class = np.divmod(keys, classes)
    lost = items.before.astype(np.float64) - items.after
    rows, losses = np.bincount(cell), np.bincount(cell, lost)
    other_rows = np.bincount(items.label)[of_class] - rows
    other_losses = np.bincount(items.label, lost)[of_class] - losses
    ratio = rows / np.maximum(other_rows, 1)
    expected = np.where(other_rows > 0, ratio * other_losses, losses)
    sizes = np.bincount(group)
    added_variance = np.bincount(of_group, rows * ratio * (other_rows > 0)) / sizes
    return np.maximum(np.bincount(of_group, expected) / sizes, 0), np.sqrt(1 + added_variance)
