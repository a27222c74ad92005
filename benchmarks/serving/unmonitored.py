"""Evenhand with no ledger and no monitor, to measure their cost. The product has no such mode."""

from unittest import mock

from evenhand.monitoring.worker.context import Receipt
from evenhand.monitoring.worker.recorder import Recorder
from evenhand.service.bento.definition import Classifier

__all__ = ["Classifier"]

# Patching the class reaches every module that has imported it, and fails if a method is renamed.
mock.patch.multiple(
    Recorder,
    __init__=lambda self, settings: None,
    register=lambda self, model, reference: None,
    record=lambda self, model, contexts, scores, predicted: Receipt([""] * len(contexts), True),
    keep_files=lambda self: None,
    close=lambda self: None,
).start()
