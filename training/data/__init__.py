"""Reads labelled data sets, decodes them as the service does, and splits them without leaks."""

from evenhand.training.data.dataset import Dataset
from evenhand.training.data.examples import Examples, predictions
from evenhand.training.data.prepared import PreparedSplits, prepare
from evenhand.training.data.readers.layouts import open_dataset

__all__ = ["Dataset", "Examples", "PreparedSplits", "open_dataset", "predictions", "prepare"]
