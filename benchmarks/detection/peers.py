"""The drift detectors that Evenhand is compared with: river's ADWIN and Evidently, at defaults."""

import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from river.drift import ADWIN

from evenhand.core.prediction_log import PredictionLog

WINDOW = 400
"""Evidently has no default window. Those of 100 rows alarm on healthy traffic."""


def adwin(log: PredictionLog, after: int = 0) -> float:
    """Rows from `after` to the first alarm, with a detector on each class and on the confidence."""
    signals = [log.predicted == code for code in range(len(log.classes))]
    if log.scores is not None:
        signals.insert(0, log.scores.max(axis=1))
    first = len(log) + 1
    for signal in signals:
        first = next((row for row in _alarms(signal[: first - 1]) if row > after), first)
    return first - after if first <= len(log) else np.inf


def _alarms(signal) -> Iterator[int]:
    detector = ADWIN()
    for row, value in enumerate(signal.astype(float).tolist(), 1):
        detector.update(value)
        if detector.drift_detected:
            yield row


class Evidently:
    """Evidently's default drift test on the predicted class, run by a Python that has it."""

    def __init__(self, python: Path) -> None:
        self._process = subprocess.Popen(
            [python, "-P", Path(__file__).with_name("evidently_peer.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"DO_NOT_TRACK": "1", "EVIDENTLY_DISABLE_TELEMETRY": "1"},
        )

    def __call__(self, reference: PredictionLog, log: PredictionLog, after: int = 0) -> float:
        usual = [reference.classes[code] for code in reference.predicted]
        for end in range((after // WINDOW + 1) * WINDOW, len(log) + 1, WINDOW):
            window = [log.classes[code] for code in log.predicted[end - WINDOW : end]]
            print(json.dumps([usual, window]), file=self._process.stdin, flush=True)
            if json.loads(self._process.stdout.readline()):
                return end - after
        return np.inf

    def close(self) -> None:
        self._process.communicate()
