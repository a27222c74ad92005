"""Data sets as people have them, decoded by the service's decoder and split honestly."""

from training.data.dataset import Dataset
from training.data.examples import Examples, predictions
from training.data.layouts import open_dataset
from training.data.prepared import Prepared, prepare

__all__ = ["Dataset", "Examples", "Prepared", "open_dataset", "predictions", "prepare"]
