"""Runs the live monitor's logic over a log in a file. Importing this loads Arrow."""

from evenhand.monitoring.replay.playback import replay
from evenhand.monitoring.replay.result import ReplayResult

__all__ = ["ReplayResult", "replay"]
