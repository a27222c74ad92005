"""The one implementation of each figure, for live traffic, replay, reports and the gate."""

from monitoring.figures.recent import Recent
from monitoring.figures.summary import figures
from monitoring.figures.types import Figures, Performance, Rate

__all__ = ["Figures", "Performance", "Rate", "Recent", "figures"]
