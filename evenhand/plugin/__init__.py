"""The plug-in for a service that calls `bentoml.monitor()`: name `evenhand.plugin.Monitor`."""

from evenhand.plugin.monitor import Monitor

__all__ = ["Monitor"]
