"""What `--debias sex` does on CREMA-D, cross-validated over all of its speakers.

python -m benchmarks.debias cremad.zip FOLDER [--set lopsided] [--seeds 1] [--first-seed 0]

It fits two networks for each set, fold and seed. Each fit's predictions are kept in FOLDER, and
a second run does only what is missing.
"""

from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import click
import numpy as np
from numpy.typing import NDArray

from evenhand.service.inputs.kinds import SpeechInput
from evenhand.training.data import Examples, open_dataset
from evenhand.training.data.examples import decode
from evenhand.training.recipe import Recipe

RARE_IN_MEN = ("fear", "happy", "sad")
ONE_IN = 20
RESAMPLES = 2000
SETS = ("lopsided", "natural")
METHODS = ("plain", "debiased")
FIGURES = ("Accuracy", "Women", "Men", "Gap", "Gap by class")

_clips: Examples
"""Set before the workers fork, so that they share it."""


def are_men(clips: Examples) -> NDArray[np.bool_]:
    sex = clips.groups["sex"]
    return np.asarray(sex.codes == sex.values.index("male"))


def speakers(clips: Examples) -> NDArray[np.intp]:
    assert clips.subject is not None
    return np.unique(clips.subject, return_inverse=True)[1]


def assign_folds(clips: Examples, folds: int) -> NDArray[np.intp]:
    """Each clip's fold. Speakers are assigned in turn, the women and then the men."""
    return np.unique(are_men(clips) * len(clips) + speakers(clips), return_inverse=True)[1] % folds


def lopsided(clips: Examples) -> NDArray[np.bool_]:
    """The clips that remain when men are seldom heard afraid, happy or sad."""
    rare = are_men(clips) & np.isin(np.array(clips.classes)[clips.labels], RARE_IN_MEN)
    return np.asarray(~rare | (rare.cumsum() % ONE_IN == 0))


def predict_fold(
    file: Path, data: str, method: str, held_out: NDArray[np.bool_], recipe: Recipe
) -> None:
    from evenhand.training.backend import choose_device
    from evenhand.training.fitting.loop import fit
    from evenhand.training.models.building import logits_of

    train = _clips[~held_out & (lopsided(_clips) | (data == "natural"))]
    recipe = recipe.model_copy(update={"debias": "sex" if method == "debiased" else None})
    # The fit is shown training clips as its validation, so the fold has no say in its weights.
    network, _ = fit(train, train[::40], SpeechInput(), recipe, device=choose_device("auto"))
    np.save(file, logits_of(network, _clips[held_out].arrays).argmax(axis=1))


def bootstrap_figures(clips: Examples, right: NDArray[np.float64]) -> NDArray[np.float64]:
    """`FIGURES` in points: for the speakers as they are, and then for each resample of them."""
    speaker = speakers(clips)
    shape = (speaker.max() + 1, 2, len(clips.classes))
    hits, rows = np.zeros(shape), np.zeros(shape)
    cells = speaker, are_men(clips).astype(int), clips.labels
    np.add.at(hits, cells, right)
    np.add.at(rows, cells, 1)
    draws = np.random.default_rng(0).multinomial(shape[0], [1 / shape[0]] * shape[0], RESAMPLES)
    hits, rows = (np.tensordot([np.ones(shape[0]), *draws], x, axes=1) for x in (hits, rows))
    women, men = (hits.sum(axis=2) / rows.sum(axis=2)).T
    by_class = np.abs(np.diff(hits / rows, axis=1)).mean(axis=(1, 2))
    accuracy = hits.sum(axis=(1, 2)) / rows.sum(axis=(1, 2))
    return 100 * np.stack([accuracy, women, men, women - men, by_class], axis=1)


def row(title: str, figures: NDArray[np.float64]) -> str:
    bounds = zip(figures[0], *np.percentile(figures[1:], [2.5, 97.5], axis=0), strict=True)
    return (
        " | ".join([f"| {title}", *("{:.1f} ({:.1f} to {:.1f})".format(*b) for b in bounds)]) + " |"
    )


@click.command(help=__doc__)
@click.argument("data", type=Path)
@click.argument("folder", type=Path)
@click.option("--jobs", default=1, help="Fits at a time.")
@click.option("--seeds", default=1, help="Repeats of the whole cross-validation.")
@click.option("--first-seed", default=0)
@click.option("--set", "sets", type=click.Choice(SETS), multiple=True, default=SETS)
@click.option("--folds", default=3)
@click.option("--epochs", default=15)
def main(
    data: Path,
    folder: Path,
    *,
    jobs: int,
    seeds: int,
    first_seed: int,
    sets: tuple[str, ...],
    folds: int,
    epochs: int,
) -> None:
    global _clips
    _clips = decode(open_dataset(data, groups=("sex",), subject="speaker"), SpeechInput())
    folder.mkdir(parents=True, exist_ok=True)
    fold_of_clip = assign_folds(_clips, folds)
    arms = list(product(sets, METHODS))
    runs = {
        (seed, arm, fold): folder / f"{'-'.join(arm)}-e{epochs}-s{seed}-f{fold}-of-{folds}.npy"
        for seed, arm, fold in product(range(first_seed, first_seed + seeds), arms, range(folds))
    }
    with ProcessPoolExecutor(jobs, get_context("fork")) as pool:
        fits = [
            pool.submit(
                predict_fold, file, *arm, fold_of_clip == fold, Recipe(epochs=epochs, seed=seed)
            )
            for (seed, arm, fold), file in runs.items()
            if not file.exists()
        ]
        for one in fits:
            one.result()

    right = {arm: np.zeros(len(_clips)) for arm in arms}
    for (_, arm, fold), file in runs.items():
        held_out = fold_of_clip == fold
        right[arm][held_out] += (np.load(file) == _clips.labels[held_out]) / seeds
    print("| Training set | " + " | ".join(FIGURES) + " |\n" + "|---" * (len(FIGURES) + 1) + "|")
    for name in sets:
        plain, debiased = (bootstrap_figures(_clips, right[name, how]) for how in METHODS)
        print(row(name.capitalize(), plain))
        print(row("With `--debias sex`", debiased))
        print(row("Change", debiased - plain))


if __name__ == "__main__":
    main()
