"""The one implementation of each figure, for live traffic, replay, reports and the gate."""

from evenhand.core.metrics.recent import RecentFigures
from evenhand.core.metrics.summary import figures
from evenhand.core.schemas.figures import Figures, Performance, Rate

__all__ = ["Figures", "Performance", "Rate", "RecentFigures", "figures"]
