"""Evenhand with no ledger and no monitor, to measure their cost. The product has no such mode."""

import monitoring.recorder
from monitoring.events import Receipt
from service.bento import Classifier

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


monitoring.recorder.Recorder = NoRecorder
