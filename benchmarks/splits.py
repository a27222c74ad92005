"""What a random split of video frames claims, and what holds on a run that was not trained on.

    python -m benchmarks.splits asl.zip --jobs 6

DATA has no splits, and its manifest names each frame's `run`. Every row is a fit of the default
net, chosen on its validation split and scored on its test split.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from statistics import fmean

import numpy as np

from evenhand.core.text_table import percent, text_table
from evenhand.service.inputs.kinds import ImageInput
from evenhand.training.data import Dataset, open_dataset, prepare
from evenhand.training.data.examples import decode
from evenhand.training.data.splits import HELD_OUT_SHARE
from evenhand.training.recipe import Recipe
from evenhand.training.study.trials import Trial, run_trials


def trials(dataset: Dataset, recipe: Recipe, folds: int) -> Iterator[Trial]:
    assert dataset.subjects
    plain = ImageInput(height=recipe.size, width=recipe.size, channels=3)
    random = np.random.default_rng(0)
    splits = random.choice(
        3, len(dataset), p=[1 - 2 * HELD_OUT_SHARE, HELD_OUT_SHARE, HELD_OUT_SHARE]
    )
    frames = decode(dataset, plain)
    train, validation, test = (frames[splits == split] for split in range(3))
    yield Trial("random split", train, validation, plain, recipe, test)

    made = prepare(replace(dataset, subjects=None), plain)
    yield Trial("default split", made.train, made.validation, plain, recipe, made.test)

    runs, count = dataset.subjects.codes, len(dataset.subjects.values)
    for equalise in (False, True):
        spec = plain.model_copy(update={"equalise": equalise})
        frames = decode(dataset, spec) if equalise else frames
        for lighting, fold in product((False, True), range(folds)):
            run = fold * count // folds
            tested, validated = runs == run, runs == (run + 1) % count
            name = f"held-out run{', lighting' * lighting}{', equalised' * equalise}"
            varied = recipe.model_copy(update={"lighting": lighting})
            train = frames[~tested & ~validated]
            yield Trial(name, train, frames[validated], spec, varied, frames[tested])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--size", type=int, default=64)
    parser.add_argument("--folds", type=int, default=6, help="how many runs to hold out in turn")
    parser.add_argument("--jobs", type=int, default=1)
    given = parser.parse_args()
    dataset = open_dataset(given.data, subject="run")
    planned = trials(dataset, Recipe(epochs=given.epochs, size=given.size), given.folds)
    accuracies: dict[str, list[float]] = {}
    for outcome in run_trials(planned, jobs=given.jobs):
        accuracies.setdefault(outcome.name, []).append(outcome.scores.accuracy)
    rows = (
        [name, percent(fmean(each)), ", ".join(map(percent, each))]
        for name, each in accuracies.items()
    )
    print(text_table(["test items", "accuracy", "each fold"], *rows))


if __name__ == "__main__":
    main()
