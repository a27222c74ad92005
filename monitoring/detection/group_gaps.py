"""Whether a group does worse than the rest of its attribute, at the same time and class mix."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from evenhand.core.group_registry import GroupRegistry
from evenhand.core.outcomes import Outcomes
from evenhand.core.tolerances import Tolerances
from evenhand.monitoring.detection.alert_tracker import Explanation, ScanResult
from evenhand.monitoring.detection.arrays import Floats, Ints
from evenhand.monitoring.detection.group_comparison import GroupComparison
from evenhand.monitoring.detection.group_splits import GroupSplit
from evenhand.monitoring.detection.label_history import LabelHistory
from evenhand.monitoring.detection.proportions import (
    chi_square_of_rises,
    critical_value,
    exceeds,
    standardised_rate,
)
from evenhand.monitoring.detection.schedule import ScanWindows
from evenhand.monitoring.detection.wording import class_error, share_text

type ErrorRates = tuple[Floats, Floats]
"""Rates and sample sizes. The last axis has the common class mix, and then each class."""


class GroupGapDetector(GroupComparison):
    """Raises `GroupErrorGap` when a group has more errors than the rest of its attribute."""

    def __init__(
        self,
        classes: Sequence[str],
        labels: LabelHistory,
        groups: GroupRegistry,
        tolerances: Tolerances,
        outcomes: Outcomes,
    ) -> None:
        super().__init__("GroupErrorGap", labels, groups, tolerances, strata=len(classes))
        self._classes, self._positive = classes, outcomes.positive

    def _events(self, rows: slice) -> Ints:
        label, predicted = (self._history.codes(name, rows) for name in ("label", "predicted"))
        return np.asarray(2 * label + (label != predicted))

    def _screen(
        self, split: GroupSplit, counts: Floats, windows: ScanWindows
    ) -> tuple[Floats, Callable[[int, ScanWindows], ScanResult]]:
        wrong, rows = counts[..., 1], counts[..., 0] + counts[..., 1]
        rest = cache(lambda side: (split.others(rows, side), split.others(wrong, side)))

        def sides(at: tuple[Ints | int, ...]) -> list[tuple[ErrorRates, ErrorRates]]:
            return [
                _sides(rows[at], wrong[at], *(part[at] for part in rest(side)))
                for side in range(len(split.parts))
            ]

        # The chi-square of a group's excess errors bounds the likelihood ratio of any test.
        rest_rows, rest_wrong = rest(0)
        bound = chi_square_of_rises(wrong, rows, rest_wrong / (rest_rows + 1e-9), rest_rows)
        at = np.nonzero(bound > critical_value(windows.neg_log_alpha)[:, None])
        strength = np.zeros(bound.shape)
        if len(at[0]):
            strength[at] = self._weakest(windows[at[0]], sides(at)).max(axis=1)
        return strength, lambda code, some: self._test(split, code, some, sides((some.index, code)))

    def _weakest(self, windows: ScanWindows, sides: list[tuple[ErrorRates, ErrorRates]]) -> Floats:
        return np.stack([self._strength(windows, *side) for side in sides]).min(axis=0)

    def _strength(self, windows: ScanWindows, own: ErrorRates, rest: ErrorRates) -> Floats:
        """A gap counts by its difference or, where errors are rare, by its ratio."""
        tolerances = self._tolerances
        log_comparisons = np.append(0, np.full(len(self._classes), np.log(len(self._classes))))
        return np.maximum(
            exceeds(windows, own, rest, tolerances.group_gap, log_comparisons=log_comparisons),
            exceeds(
                windows, own, rest, ratio=tolerances.error_ratio, log_comparisons=log_comparisons
            ),
        )

    def _test(
        self,
        split: GroupSplit,
        code: int,
        windows: ScanWindows,
        sides: list[tuple[ErrorRates, ErrorRates]],
    ) -> ScanResult:
        strength = self._weakest(windows, sides)
        (error, rows), (rest_error, rest_rows) = sides[0]

        def explain(at: int) -> Explanation:
            column = 1 + int(strength[at, 1:].argmax())
            # A false-positive or false-negative rate says more than the error rate does.
            if strength[at, 0] >= 1 and not (self._positive and strength[at, column] >= 1):
                column = 0
            name = self._classes[column - 1] if column else None
            figure, shown = (
                class_error(name, self._positive) if name else ("error rate", share_text)
            )
            others = " and ".join(
                f"{shown(rest[0][at, column])} for {split.others_name(code, side)}"
                for side, (_, rest) in enumerate(sides)
            )
            labels = rows[at, column] if column else rows[at, 1:].sum()
            return Explanation(
                f"the {figure} is {shown(error[at, column])} (on its last {labels:,.0f} labels),"
                f" against {others}{' at the same class mix' * (not column)}.",
                "unknown",
                name,
                measure=column,
            )

        def effect(column: int) -> tuple[Floats, Floats]:
            variance = 1 / (rows[:, column] + 1e-9) + 1 / (rest_rows[:, column] + 1e-9)
            return (error - rest_error)[:, column], np.sqrt(variance) / 2

        return ScanResult(strength.max(axis=1), explain, effect)


def _sides(
    rows: Floats, wrong: Floats, rest_rows: Floats, rest_wrong: Floats
) -> tuple[ErrorRates, ErrorRates]:
    """From counts by window and class, the error rates of a group and those of the rest.

    The common class mix has Mantel and Haenszel's (1959) weights, which favour the classes that
    both sides have many labels of.
    """
    weights = rows * rest_rows / np.maximum(rows + rest_rows, 1)
    weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-12)

    def side(rows: Floats, wrong: Floats) -> ErrorRates:
        error = wrong / np.maximum(rows, 1)
        mean, effective_rows = standardised_rate(weights, error, rows)
        return np.column_stack([mean, error]), np.column_stack([effective_rows, rows])

    return side(rows, wrong), side(rest_rows, rest_wrong)
