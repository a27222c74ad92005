"""For a BentoML service that calls `bentoml.monitor()`: name `evenhand.plugin.Monitor` there."""

from evenhand.plugin.monitor import Monitor

__all__ = ["Monitor"]
