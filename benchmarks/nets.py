"""Every picture net, and the simple baselines, on one data set at an equal budget.

    python -m benchmarks.nets fer2013.zip --epochs 15 --jobs 7

Each net gets the same epochs, augmentation, balancing and schedule, and is scored on the leak-free
validation items.
"""

import argparse
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

from evenhand.core.text_table import text_table
from evenhand.training.data import open_dataset, prepare
from evenhand.training.evaluation.baselines import baselines
from evenhand.training.models.input_choice import choose_input
from evenhand.training.recipe import Recipe
from evenhand.training.study.trials import Trial, run_trials

NETS = ("fast", "fine", "asl", "cnn6", "cnn3", "cnn1", "fc", "stereotype")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--epochs", type=int, default=15)
    parser.add_argument("--size", type=int, help="one side for all; default: each net's own")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--only", choices=["nets", "baselines"])
    given = parser.parse_args()
    dataset = open_dataset(given.data)
    usual = choose_input(dataset, Recipe(size=given.size))
    prepared_for = cache(partial(prepare, dataset))

    def trials() -> Iterator[Trial]:
        for net in NETS:
            recipe = Recipe(net=net, epochs=given.epochs, size=given.size, faces=usual.faces)
            spec = choose_input(dataset, recipe)
            train, validation = prepared_for(spec).train, prepared_for(spec).validation
            yield Trial(net, train, validation[~validation.leaked], spec, recipe)

    rows = []
    if given.only != "baselines":
        for outcome in run_trials(trials(), jobs=given.jobs):
            rows.append([f"`{outcome.name}`", f"{outcome.weights:,}", *outcome.scores.cells()[1:]])
    if given.only != "nets":
        train, validation = prepared_for(usual).train, prepared_for(usual).validation
        for name, scores in baselines(train, validation[~validation.leaked]).items():
            rows.append([name, "", *scores.cells()[1:]])
    print(text_table(["model", "weights", "accuracy", "balanced", "worst recall"], *rows))


if __name__ == "__main__":
    main()
