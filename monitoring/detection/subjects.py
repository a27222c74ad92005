"""Rows of one subject are not independent evidence, so the tests hear only some of them."""

import numpy as np
from numpy.typing import NDArray

from evenhand.core.metrics.sums import sittings
from evenhand.core.prediction_log import PredictionLog

Keys = NDArray[np.uint64]

PLACES = 1 << 14
TURNS_IN_A_VISIT = 10
ROWS_IN_A_TURN = 200
"""Stands in for `subject_seconds` where rows have no time."""


class SubjectSampler:
    """A visit of up to ten turns is one witness. A subject that stays on is one in every turn.

    So a person's video counts once, and a fixed camera keeps a voice. What has been seen is kept
    in a table of fixed size: a subject that is pushed out of it is a tiny part of the traffic.
    """

    def __init__(self, turn_seconds: float) -> None:
        self._seconds = turn_seconds
        self.seen: Keys = np.zeros(PLACES, np.uint64)

    def among(self, log: PredictionLog, rows: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Which rows count, given their numbers. Each true class of a subject counts apart."""
        counts = np.ones(len(log), np.bool_)
        if log.subject is None or not log.subject.any():
            return counts
        named = log.subject != 0
        turn, visit, last_visit, visit_before = self._keys(log, rows)[:, named]
        visits = np.unique(visit)

        def known(keys: Keys) -> NDArray[np.bool_]:
            here = visits[np.searchsorted(visits, keys) % len(visits)] == keys
            return np.asarray(here | (self.seen[keys % PLACES] == keys))

        arrives = self._first(visit) & ~known(last_visit)
        counts[named] = np.where(known(visit_before), self._first(turn), arrives)
        for keys in (turn, visit):
            self.seen[keys % PLACES] = keys
        return counts

    def forget(self, log: PredictionLog, rows: NDArray[np.int64]) -> None:
        """Let these witnesses be heard again."""
        if log.subject is not None:
            self.seen[self._keys(log, rows)[:2, log.subject != 0] % PLACES] = 0

    def _first(self, keys: Keys) -> NDArray[np.bool_]:
        first = np.zeros(len(keys), np.bool_)
        first[np.unique(keys, return_index=True)[1]] = True
        return np.asarray(first & (self.seen[keys % PLACES] != keys))

    def _keys(self, log: PredictionLog, rows: NDArray[np.int64]) -> Keys:
        assert log.subject is not None
        who = _scrambled(log.subject)
        clock = rows / ROWS_IN_A_TURN
        if log.time is not None:
            clock = np.where(np.isfinite(log.time), log.time / self._seconds, clock)
        # Each subject has its own phase, so that cameras do not all speak at once.
        turn = (clock + who % 1024 * (TURNS_IN_A_VISIT / 1024)).astype(np.int64)
        visit = turn // TURNS_IN_A_VISIT
        if log.label is not None:
            who = _scrambled(who + log.label.astype(np.uint64))
        spans = np.stack([2 * turn + 1, 2 * visit, 2 * visit - 2, 2 * visit - 4])
        return _scrambled(who + spans.view(np.uint64))


def design_effect(log: PredictionLog, values: NDArray[np.floating]) -> float:
    """How many rows are worth an independent one, for the column that subjects sway most."""
    cluster = sittings(log)
    if cluster is None or (count := cluster.max() + 1) < 2:
        return 1.0
    centred = values - values.mean(axis=0)
    between = np.array([np.square(np.bincount(cluster, column)).sum() for column in centred.T])
    ratios = between / np.maximum(np.square(centred).sum(axis=0), 1e-9) * count / (count - 1)
    return float(ratios.max(initial=1.0))


def _scrambled(keys: Keys) -> Keys:
    """SplitMix64's finaliser."""
    keys = (keys ^ (keys >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> 27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(keys ^ (keys >> 31), np.uint64)
