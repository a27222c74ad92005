"""How fast `train` feeds its network, against bare `model.fit` on arrays in memory.

    python -m benchmarks.feeding fer2013.zip

Both fit the default net with the same optimiser and batch size, in turns. Only `train` augments
and balances. A first epoch, which compiles, is not counted, and nor is validation.
"""

import argparse
import time
from contextlib import redirect_stderr
from dataclasses import replace
from io import StringIO
from pathlib import Path
from statistics import median
from tempfile import TemporaryFile

import numpy as np

from evenhand.core.text_table import text_table
from evenhand.service.inputs.kinds import InputSpec
from evenhand.training.backend import Device, choose_device, keras
from evenhand.training.data import Examples, open_dataset, prepare
from evenhand.training.fitting.loop import fit
from evenhand.training.fitting.optimisers import optimiser
from evenhand.training.models.building import build
from evenhand.training.models.input_choice import choose_input
from evenhand.training.models.registry import find_net
from evenhand.training.recipe import Recipe

BATCH = 128


def bare_keras(train: Examples, spec: InputSpec, device: Device, epochs: int) -> list[float]:
    """The seconds of each epoch."""
    ends = [time.perf_counter()]
    with device.in_use():
        net = find_net(None, spec.kind)
        network = build(net, spec, len(train.classes))
        network.compile(
            optimiser(net.schedule, steps=epochs * len(train) // BATCH, device=device),
            keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        )
        clock = keras.callbacks.LambdaCallback(
            on_epoch_end=lambda *_: ends.append(time.perf_counter())
        )
        arrays = train.arrays.astype(network.inputs[0].dtype)
        network.fit(arrays, train.labels, BATCH, epochs, verbose=0, callbacks=[clock])
    return list(np.diff(ends))


def through_train(train: Examples, spec: InputSpec, device: Device, epochs: int) -> list[float]:
    with redirect_stderr(StringIO()):
        recipe = Recipe(epochs=epochs, batch_size=BATCH)
        _, fitted = fit(train, train[:BATCH], spec, recipe, device=device)
    return [row["seconds"] for row in fitted.history]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--steps", type=int, default=32, help="of an epoch; a multiple of 8")
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--device", default="auto")
    given = parser.parse_args()
    dataset, device = open_dataset(given.data), choose_device(given.device)
    spec = choose_input(dataset, Recipe(faces=True) if dataset.kind == "image" else Recipe())
    train = prepare(dataset, spec).train
    train = train[np.resize(np.random.default_rng(0).permutation(len(train)), given.steps * BATCH)]
    with TemporaryFile() as file:
        mapped = np.memmap(file, train.arrays.dtype, "w+", shape=train.arrays.shape)
    mapped[:] = train.arrays
    ways = {
        "bare model.fit": (bare_keras, train),
        "train": (through_train, train),
        "train, mapped from disk": (through_train, replace(train, arrays=mapped)),
    }
    seconds: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(given.turns):
        for name, (run, items) in ways.items():
            seconds[name] += run(items, spec, device, given.epochs)[1:]
    rates = {name: len(train) / median(each) for name, each in seconds.items()}
    peer = rates["bare model.fit"]
    rows = ([name, f"{rate:,.0f}", f"{rate / peer:.0%}"] for name, rate in rates.items())
    print(text_table([str(device), "items/s", "of bare"], *rows))


if __name__ == "__main__":
    main()
