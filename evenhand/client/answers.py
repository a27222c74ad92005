"""The public names of the types that the client returns. The server sends these same ones."""

from evenhand.core.schemas.alerts import Alert
from evenhand.core.schemas.base import Answer
from evenhand.core.schemas.events import EventsResult
from evenhand.core.schemas.failures import Cause, Failure, Refusal
from evenhand.core.schemas.feedback import FeedbackResult
from evenhand.core.schemas.figures import (
    AttributeFigures,
    ClassFigures,
    Figures,
    Gap,
    Performance,
    Rate,
)
from evenhand.core.schemas.predictions import (
    BatchPredictions,
    Box,
    FacePrediction,
    FacePredictions,
    ModelSummary,
    Prediction,
)
from evenhand.core.schemas.reference import Reference, References
from evenhand.core.schemas.status import ModelStatus, Status, VersionAlert

__all__ = [
    "Alert",
    "Answer",
    "AttributeFigures",
    "BatchPredictions",
    "Box",
    "Cause",
    "ClassFigures",
    "EventsResult",
    "FacePrediction",
    "FacePredictions",
    "Failure",
    "FeedbackResult",
    "Figures",
    "Gap",
    "ModelStatus",
    "ModelSummary",
    "Performance",
    "Prediction",
    "Rate",
    "Reference",
    "References",
    "Refusal",
    "Status",
    "VersionAlert",
]
