"""Reads a data set's faces for the demo.

After the bundled model is retrained, record its outputs again:

    python -m evenhand.demo.photos fer2013.zip
"""

import sys
from pathlib import Path

import numpy as np

from evenhand.core.categorical import MISSING
from evenhand.core.errors import BadInput
from evenhand.core.names import class_index
from evenhand.demo.sources import Photos, Recording
from evenhand.service.model import store
from evenhand.training.data import open_dataset
from evenhand.training.data.dataset import TEST
from evenhand.training.data.examples import decode

MAX_FACES = 5000


def read_photos(data: Path) -> Photos:
    """The faces that have one of the bundled model's classes, from the test split if any."""
    manifest = store.find("faces").manifest
    dataset = open_dataset(data)
    codes = list(map(class_index(manifest.classes).find, dataset.classes))
    known = [own for own, code in enumerate(codes) if code != MISSING]
    if dataset.kind != "image" or not known:
        raise BadInput(f"the demo needs pictures of faces labelled {', '.join(manifest.classes)}")
    dataset = dataset[np.isin(dataset.labels, known)]
    if (dataset.splits == TEST).any():
        dataset = dataset[dataset.splits == TEST]
    chosen = np.sort(np.random.default_rng(0).permutation(len(dataset))[:MAX_FACES])
    # The server equalises what it is sent, and a camera's fault comes before that.
    faces = decode(dataset[chosen], manifest.input.model_copy(update={"equalise": False}))
    if not len(faces):
        raise BadInput(f"{data} has no picture in which a face could be found")
    true_classes = [manifest.classes[codes[label]] for label in faces.labels]
    return Photos(dataset.name, faces.arrays, true_classes)


if __name__ == "__main__":
    Recording.make(store.find("faces"), read_photos(Path(sys.argv[1]))).save()
