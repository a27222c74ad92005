"""Evenhand with no ledger and no monitor, to measure their cost. The product has no such mode."""

import evenhand.monitoring.worker.recorder
from evenhand.monitoring.worker.context import Receipt
from evenhand.service.bento.definition import Classifier

__all__ = ["Classifier"]


class NoRecorder:
    def __init__(self, settings):
        pass

    def register(self, model, reference):
        pass

    def record(self, model, contexts, scores):
        return Receipt([""] * len(contexts), True)

    def close(self):
        pass


evenhand.monitoring.worker.recorder.Recorder = NoRecorder
