"""The figures of recent traffic, so that a good month cannot hide a bad hour."""

import json
from collections import Counter
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from evenhand.core.categorical import MISSING
from evenhand.core.group_registry import Admission
from evenhand.core.metrics.summary import coverage, reference_figures, summarise
from evenhand.core.metrics.tally import EVERYONE, Tally
from evenhand.core.metrics.timeline import Timeline
from evenhand.core.metrics.window import SlidingWindow
from evenhand.core.outcomes import NO_OUTCOMES, Outcomes
from evenhand.core.prediction_log import UNKNOWN, PredictionLog, from_arrays, section, to_arrays
from evenhand.core.schemas.figures import Figures, Performance, Traffic

WINDOW_ROWS = 5_000
STEP_SECONDS, MAX_STEP_SECONDS = 2, 64


class RecentFigures:
    """Keeps one model version's latest predictions and labels, and computes their figures.

    Give it logs that a `GroupRegistry` has admitted, or its memory grows with every new group.
    """

    def __init__(
        self, reference: PredictionLog, outcomes: Outcomes = NO_OUTCOMES, *, rows: int = WINDOW_ROWS
    ) -> None:
        self._outcomes = outcomes.summary(reference)
        self._classes = reference.classes
        self._reference = reference_figures(reference)
        self._predictions = SlidingWindow(self._classes, max_rows=rows)
        self._labels = SlidingWindow(self._classes, max_rows=rows)
        self._history = Timeline(self._classes, width=STEP_SECONDS, widest=MAX_STEP_SECONDS)
        self._predicted: Counter[tuple[str, str]] = Counter()
        self._labelled: Counter[tuple[str, str]] = Counter()
        self._traffic: Traffic | None = None

    def observe(self, log: PredictionLog) -> None:
        """Count predictions; their labels are ignored."""
        self._traffic = None
        self._predictions.add(log)
        answered = log[log.predicted != MISSING]
        self._predicted.update(_rows_by_group(answered))
        if answered.time is not None:
            self._history.add(answered.time, answered.predicted)

    def observe_labels(self, log: PredictionLog) -> None:
        """Count labelled rows, in any order, each with the time of its prediction."""
        self._traffic, log = None, log.labelled()
        self._labels.add(log)
        self._labelled.update(_rows_by_group(log))

    def retract_labels(self, log: PredictionLog) -> None:
        self._traffic, log = None, log.labelled()
        self._labels.remove(log)
        self._labelled -= _rows_by_group(log)

    def release(self, admission: Admission) -> None:
        """Forget the totals of the groups that have lost their places."""
        for totals in (self._predicted, self._labelled):
            for key in admission.released_among(totals):
                del totals[key]

    def traffic(self) -> Traffic:
        """The figures. They are cached until more rows come, so an idle monitor computes none."""
        self._traffic = self._traffic or self._summary()
        return self._traffic

    def _summary(self) -> Traffic:
        predictions, labels = self._predictions.rows(), self._labels.rows()
        tally = Tally(self._classes)
        tally.add_predictions(predictions)
        tally.add_labels(labels)
        return Traffic(
            classes=list(self._classes),
            predictions=self._predicted[EVERYONE, EVERYONE],
            labels=self._labelled[EVERYONE, EVERYONE],
            last_prediction=_time_of(predictions, -1),
            figures=self._with_coverage(summarise(tally, self._outcomes, intervals="anytime")),
            labelled_from=_time_of(labels, 0),
            labelled_to=_time_of(labels, -1),
            history=self._history.points(),
            reference=self._reference,
        )

    def _with_coverage(self, figures: Figures) -> Figures:
        """The two windows span different times, so coverage is taken over all traffic."""

        def covered[P: Performance](performance: P, attribute: str, group: str) -> P:
            share = coverage(self._labelled[attribute, group], self._predicted[attribute, group])
            return performance.model_copy(update={"label_coverage": share})

        attributes = {
            attribute: own.model_copy(
                update={"groups": {g: covered(p, attribute, g) for g, p in own.groups.items()}}
            )
            for attribute, own in figures.attributes.items()
        }
        return covered(figures, EVERYONE, EVERYONE).model_copy(update={"attributes": attributes})

    def state(self) -> dict[str, NDArray[Any]]:
        totals = [list(self._predicted.items()), list(self._labelled.items())]
        return {
            **to_arrays(self._predictions.rows(), prefix="predictions."),
            **to_arrays(self._labels.rows(), prefix="labels."),
            "totals": np.array(json.dumps(totals).encode()),
            **self._history.state(),
        }

    @classmethod
    def restore(
        cls,
        reference: PredictionLog,
        state: Mapping[str, NDArray[Any]],
        outcomes: Outcomes = NO_OUTCOMES,
        *,
        rows: int = WINDOW_ROWS,
    ) -> Self:
        recent = cls(reference, outcomes, rows=rows)
        recent._predictions.add(from_arrays(section(state, "predictions.")))
        recent._labels.add(from_arrays(section(state, "labels.")))
        recent._predicted, recent._labelled = (
            Counter({(attribute, group): count for (attribute, group), count in totals})
            for totals in json.loads(state["totals"].item())
        )
        recent._history.restore(state)
        return recent


def _rows_by_group(log: PredictionLog) -> Counter[tuple[str, str]]:
    rows = Counter({(EVERYONE, EVERYONE): len(log)})
    for attribute, column in log.groups.items():
        counts = np.bincount(column.codes - MISSING).tolist()
        for group, count in zip((UNKNOWN, *column.values), counts, strict=False):
            rows[attribute, group] += count
    return rows


def _time_of(log: PredictionLog, row: int) -> float | None:
    return float(log.time[row]) if log.time is not None and len(log) else None
