"""Runs the live monitor's logic over a log in a file. Importing this loads Arrow."""

from monitoring.replay.playback import replay
from monitoring.replay.result import Replay

__all__ = ["Replay", "replay"]
