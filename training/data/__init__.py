"""Data sets as people have them, decoded by the service's decoder and split honestly."""

from evenhand.training.data.dataset import Dataset
from evenhand.training.data.examples import Examples, predictions
from evenhand.training.data.prepared import Prepared, prepare
from evenhand.training.data.readers.layouts import open_dataset

__all__ = ["Dataset", "Examples", "Prepared", "open_dataset", "predictions", "prepare"]
