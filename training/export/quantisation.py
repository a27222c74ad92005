"""Checks whether int8 quantisation costs accuracy, against float on the same held-out items."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr

from evenhand.core.prediction_log import PredictionLog

MAX_OVERALL_LOSS = 0.01
MAX_SLICE_LOSS = 0.03
ALPHA = 0.05


def int8_degradation(in_float: PredictionLog, in_int8: PredictionLog) -> str | None:
    """A sentence if int8 costs over 1 point of accuracy, or 3 in a class or a group, beyond noise.

    Noise is judged by a one-sided sign test on the items that only one engine gets right, at 5%
    overall and 5% shared among the classes and groups.
    """
    right_before = in_float.predicted == in_float.label
    right_after = in_int8.predicted == in_int8.label
    slices = list(_slices(in_float))
    checks = [("overall", np.ones(len(in_float), bool), MAX_OVERALL_LOSS, ALPHA)]
    checks += [(name, rows, MAX_SLICE_LOSS, ALPHA / len(slices)) for name, rows in slices]
    for name, rows, tolerated, alpha in checks:
        before, after = right_before[rows], right_after[rows]
        lost = int(before.sum() - after.sum())
        if lost > tolerated * len(before) and significantly_better(before, after, alpha=alpha):
            return f"int8 would cost {100 * lost / len(before):.1f} points {name}"
    return None


def significantly_better(
    better: NDArray[np.bool_], worse: NDArray[np.bool_], *, alpha: float
) -> bool:
    """Whether one model is right more often than another on the same items, by a sign test."""
    ahead, behind = int((better & ~worse).sum()), int((worse & ~better).sum())
    return bool(bdtr(behind, ahead + behind, 0.5) < alpha)


def _slices(log: PredictionLog) -> Iterator[tuple[str, NDArray[np.bool_]]]:
    for label, name in enumerate(log.classes):
        yield f"for the class {name!r}", np.asarray(log.label == label)
    for attribute, column in log.groups.items():
        for code, group in enumerate(column.values):
            yield f"for the group {attribute}={group}", column.codes == code
