"""What the detectors of one model version share."""

from dataclasses import dataclass
from typing import Self

from evenhand.core.outcomes import Outcomes
from evenhand.core.prediction_log import PredictionLog
from evenhand.core.schemas.figures import OutcomeSummary
from evenhand.core.tolerances import Tolerances
from evenhand.monitoring.detection.label_shift import LabelShiftFit
from evenhand.monitoring.detection.loss import LossModel
from evenhand.monitoring.detection.reference import ReferenceStatistics
from evenhand.monitoring.detection.residuals import ResidualModel
from evenhand.monitoring.detection.schedule import ScanSchedule, power_of_two

MAX_FINE_WINDOW, MAX_COARSE_WINDOW = 16_384, 4_096


@dataclass(frozen=True, slots=True)
class DetectorContext:
    """The tolerances, the schedules, and all that is fitted to the reference."""

    tolerances: Tolerances
    outcomes: OutcomeSummary
    reference: ReferenceStatistics
    residuals: ResidualModel
    label_shift: LabelShiftFit
    loss: LossModel
    fine: ScanSchedule
    """For changes in all traffic's scores, which are tested more often and over longer windows."""
    coarse: ScanSchedule
    """For the other tests on predictions."""

    @classmethod
    def fit(cls, log: PredictionLog, tolerances: Tolerances, outcomes: Outcomes) -> Self:
        reference = ReferenceStatistics(log, tolerances)
        residuals = ResidualModel(log, reference)
        # A test costs in proportion to the classes, so with many the tests are further apart.
        step = min(max(4, power_of_two(len(log.classes) / 64)), 256)
        fine, coarse = (
            ScanSchedule(
                step=every,
                shortest=max(shortest, 2 * every),
                longest=longest,
                overlap=overlap,
                rows_per_false_alarm=tolerances.rows_per_false_alarm,
            )
            for every, shortest, longest, overlap in (
                (step, 16, MAX_FINE_WINDOW, 8),
                (max(16, 2 * step), 32, MAX_COARSE_WINDOW, 4),
            )
        )
        label_shift = LabelShiftFit(reference, residuals, tolerances)
        loss = LossModel(log, reference)
        return cls(
            tolerances, outcomes.summary(log), reference, residuals, label_shift, loss, fine, coarse
        )
