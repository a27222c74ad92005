"""A served model's outputs on its test split under each change, kept on disk."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.random import Generator

from evenhand.core.errors import Unusable
from evenhand.core.prediction_log import PredictionLog, from_arrays, to_arrays
from evenhand.service.inputs.decoders import decoder_for
from evenhand.service.model import store
from evenhand.service.model.artefact import Artefact
from evenhand.service.model.engine import Engine
from evenhand.training.data import open_dataset
from evenhand.training.data.dataset import TEST

type Change[Item] = Callable[[Item, Generator], Item]


@dataclass(frozen=True)
class Suite[Item]:
    """A model, its data set, and what may happen to an item on its way to the service."""

    model: str
    dataset: str
    read: Callable[[bytes], Item]
    write: Callable[[Item], bytes]
    """Without loss."""
    changes: dict[str, Change[Item]]


def served(
    suite: Suite, data: Path, folder: Path
) -> tuple[PredictionLog, PredictionLog, dict[str, PredictionLog]]:
    """The model's reference, its outputs on the clean test split, and those under each change."""
    artefact = store.find(suite.model)
    manifest = artefact.manifest
    folder /= f"{manifest.name}-{manifest.version}"
    folder.mkdir(parents=True, exist_ok=True)

    @cache
    def examples() -> list[tuple[object, int]]:
        dataset = open_dataset(data / suite.dataset)
        test = dataset[dataset.splits == TEST]
        codes = [manifest.classes.index(manifest.aliases.get(c, c)) for c in test.classes]
        return [(suite.read(test.read(row)), codes[test.labels[row]]) for row in range(len(test))]

    def outputs(name: str, change: Change) -> PredictionLog:
        path = folder / f"{re.sub(r'[^\w.]+', '-', name)}.npz"
        if not path.exists():
            random = np.random.default_rng(0)
            files = ((suite.write(change(item, random)), label) for item, label in examples())
            np.savez(path, **to_arrays(answers(artefact, files)))
        with np.load(path) as arrays:
            return from_arrays(arrays)

    changed = {name: outputs(name, change) for name, change in suite.changes.items()}
    return artefact.reference(), outputs("clean", lambda item, _: item), changed


def answers(artefact: Artefact, files: Iterable[tuple[bytes, int]]) -> PredictionLog:
    """What the service answers to labelled files. Those that it refuses are left out."""
    engine, decode = Engine(artefact), decoder_for(artefact.manifest.input).decode
    rows = []
    for file, label in files:
        try:
            decoded = decode(file)
        except Unusable:
            continue
        scores, predicted = engine.predict([decoded.array])
        rows.append((scores[0], predicted[0], label, decoded.usable))
    scores, predicted, labels, usable = map(np.array, zip(*rows, strict=True))
    return PredictionLog(engine.classes, predicted, scores, labels.astype(np.int32), usable=usable)
