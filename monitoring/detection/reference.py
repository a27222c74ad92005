"""What a reference says about a healthy model, and how many rows stand behind each figure."""

from dataclasses import replace

import numpy as np

from evenhand.core.categorical import MISSING
from evenhand.core.groups import GroupRegistry, rows_of_group
from evenhand.core.metrics.design_effect import design_effect
from evenhand.core.prediction_log import PredictionLog
from evenhand.monitoring.detection.arrays import Floats, Mask
from evenhand.monitoring.detection.proportions import shares_of

MIN_LABELS = 20
MIN_GROUP_ROWS = 20


def unusable(log: PredictionLog) -> Mask:
    """Which rows were refused, or were answered but flagged as blank, silent or faceless."""
    refused = log.predicted == MISSING
    return np.asarray(refused if log.usable is None else refused | ~log.usable)


def class_counts(log: PredictionLog) -> tuple[Floats, Floats]:
    """The number of predictions of each class, and the number of labels."""
    labels = log.predicted[:0] if log.label is None else log.label[log.predicted != MISSING]
    predicted, true = (
        np.bincount(codes - MISSING, minlength=len(log.classes) + 1)[1:].astype(np.float64)
        for codes in (log.predicted, labels)
    )
    return predicted, true


class ReferenceStatistics:
    """The reference's class shares and error rates, with the effective sample size of each."""

    def __init__(self, reference: PredictionLog, groups: GroupRegistry) -> None:
        self.classes = reference.classes
        self._log = groups.blank_copy().admit(replace(reference, scores=None))
        self.labelled = self._log.labelled()
        if len(self.labelled) < MIN_LABELS:
            self.labelled = self.labelled[:0]
        predicted, _ = class_counts(self._log)
        self.predicted_shares = shares_of(predicted)[0]
        commonest = np.argsort(-predicted)[:8]
        self.effective_rows = predicted.sum() / design_effect(
            self._log, 1.0 * (reference.predicted[:, None] == commonest)
        )
        """The number of predictions, divided by their design effect."""

        wrong = self.labelled.predicted != self.labelled.label
        true = class_counts(self.labelled)[1]
        self.true_shares = shares_of(true)[0]
        self.error_rates = class_counts(self.labelled[wrong])[1] / np.maximum(true, 1)
        self.effective_labels = true / design_effect(self.labelled, 1.0 * wrong[:, None])
        """The number of labels of each true class, divided by the design effect of the errors."""

    @property
    def has_labels(self) -> bool:
        return len(self.labelled) > 0

    def usual_shares(self, attribute: str | None, group: str | None) -> Floats:
        """Each class's largest share of the predictions or labels, in this group or overall."""
        logs = self._rows_of(attribute, group)
        return np.asarray(np.max([shares_of(c)[0] for log in logs for c in class_counts(log)], 0))

    def usual_unusable(self, attribute: str | None, group: str | None) -> tuple[float, float]:
        """The unusable share and its rows, in this group or overall, whichever share is higher."""
        logs = self._rows_of(attribute, group)
        return max((float(unusable(log).mean()), len(log)) for log in logs)

    def _rows_of(self, attribute: str | None, group: str | None) -> list[PredictionLog]:
        if attribute is None or group is None:
            return [self._log]
        own = self._log[rows_of_group(self._log, attribute, group)]
        return [self._log, own] if len(own) >= MIN_GROUP_ROWS else [self._log]
