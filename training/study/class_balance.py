"""Compares training on balanced (levelled) classes with training on more data.

Every arm is scored on the validation items that train does not leak into. A study chooses a
method, so it leaves the test split alone.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field
from tqdm import tqdm

from evenhand.core.errors import BadInput
from evenhand.core.text_table import percent, text_table
from evenhand.training.data import Dataset, prepare
from evenhand.training.evaluation.result import ScoreSummary
from evenhand.training.models.input_choice import choose_input
from evenhand.training.recipe import BalanceMethod, Recipe
from evenhand.training.study.trials import Trial, run_trials

NATURAL, LEVELLED = "natural", "levelled"
DEFAULT_SIZES = (1 / 9, 1 / 3, 1)


class StudyArm(BaseModel):
    """One arm of the experiment: a way of balancing, at one size, averaged over the seeds."""

    data: str = Field(description="natural, levelled, or a --balance method on the natural items.")
    size: int
    counts: dict[str, int]
    accuracy: float
    balanced_accuracy: float
    worst_recall: float
    recall: dict[str, float]
    runs: list[ScoreSummary]

    def cells(self) -> list[str]:
        balanced = [run.balanced_accuracy for run in self.runs]
        spread = f" ± {50 * (max(balanced) - min(balanced)):.1f}" if len(balanced) > 1 else ""
        worst = min(self.recall, key=self.recall.__getitem__)
        return [
            self.data,
            f"{self.size:,}",
            f"{max(self.counts.values()) / min(self.counts.values()):.1f}:1",
            percent(self.accuracy),
            percent(self.balanced_accuracy) + spread,
            f"{self.worst_recall:.1%} ({worst})",
        ]


class Study(BaseModel):
    """The result of `evenhand study`."""

    data: str
    scored_on: dict[str, int] = Field(description="The leak-free validation items, by class.")
    device: str
    recipe: dict[str, object] = Field(description="The options that differ from the defaults.")
    arms: list[StudyArm]

    @property
    def table(self) -> list[list[str]]:
        header = ["training data", "items", "imbalance", "accuracy", "balanced", "worst recall"]
        return [header, *(arm.cells() for arm in self.arms)]

    @property
    def conclusion(self) -> str:
        most = max((arm for arm in self.arms if arm.data == NATURAL), key=lambda arm: arm.size)
        best = max(self.arms, key=lambda arm: arm.balanced_accuracy)
        text = f"{most.size:,} natural items give {most.balanced_accuracy:.1%} balanced accuracy."
        if levelled := [arm for arm in self.arms if arm.data == LEVELLED]:
            arm = max(levelled, key=lambda arm: arm.balanced_accuracy)
            text += f" {arm.size:,} levelled items give {arm.balanced_accuracy:.1%}."
        if best.data not in (NATURAL, LEVELLED):
            text += f" --balance {best.data} on {best.size:,} gives {best.balanced_accuracy:.1%}."
        return text

    @property
    def caveat(self) -> str:
        recall = max(self.arms, key=lambda arm: arm.balanced_accuracy).recall
        sizes = np.array([self.scored_on[name] for name in recall])
        shares = (np.array(list(recall.values())) * sizes + 1) / (sizes + 2)  # never 0 or 1
        error = np.sqrt((shares * (1 - shares) / sizes).sum()) / len(sizes)
        fewest = min(self.scored_on, key=self.scored_on.__getitem__)
        return (
            f"Scored on {sum(self.scored_on.values()):,} leak-free validation items, "
            f"{self.scored_on[fewest]:,} of them {fewest}. A balanced accuracy has a standard "
            f"error of about {100 * error:.1f} points."
        )

    def __str__(self) -> str:
        return f"{text_table(*self.table)}\n\n{self.conclusion}\n{self.caveat}"


def study(
    dataset: Dataset,
    recipe: Recipe,
    *,
    sizes: Sequence[float] = DEFAULT_SIZES,
    methods: Sequence[BalanceMethod] = (),
    seeds: int = 1,
    device: str = "auto",
    jobs: int = 1,
) -> Study:
    """A size is a number of training items or, up to 1, a share of them."""
    spec = choose_input(dataset, recipe)
    prepared = prepare(dataset, spec)
    train, validation = prepared.train, prepared.validation[~prepared.validation.leaked]
    counts = np.bincount(train.labels)
    wanted = {min(round(size * len(train) if size <= 1 else size), len(train)) for size in sizes}
    if min(wanted) < len(counts):
        raise BadInput(f"--sizes: {min(wanted)} item(s) cannot hold {len(counts)} classes")

    plans: list[tuple[str, NDArray[np.intp], BalanceMethod]] = []
    for size in sorted(wanted, reverse=True):
        natural, levelled = natural_counts(counts, size), levelled_counts(counts, size)
        plans.append((NATURAL, natural, "none"))
        if (levelled != natural).any():
            plans.append((LEVELLED, levelled, "none"))
        plans += [(method, natural, method) for method in methods if method != "none"]

    def trials() -> Iterator[Trial]:
        for name, quotas, balance in plans:
            for seed in range(recipe.seed, recipe.seed + seeds):
                chosen = recipe.model_copy(update={"balance": balance, "seed": seed})
                items = train[stratified_sample(train.labels, quotas, seed=seed)]
                yield Trial(f"{name}, {len(items):,} items", items, validation, spec, chosen)

    running = run_trials(trials(), device=device, jobs=jobs)
    outcomes = list(tqdm(running, "Studying", len(plans) * seeds, unit="fit", disable=None))
    arms = []
    for number, (name, quotas, _) in enumerate(plans):
        runs = [outcome.scores for outcome in outcomes[number * seeds : (number + 1) * seeds]]
        recall = {name: fmean(run.recall[name] for run in runs) for name in runs[0].recall}
        arms.append(
            StudyArm(
                data=name,
                size=quotas.sum(),
                counts=dict(zip(train.classes, quotas.tolist(), strict=True)),
                accuracy=fmean(run.accuracy for run in runs),
                balanced_accuracy=fmean(run.balanced_accuracy for run in runs),
                worst_recall=min(recall.values()),
                recall=recall,
                runs=runs,
            )
        )
    return Study(
        data=dataset.name,
        scored_on=dict(Counter(validation.classes[label] for label in np.sort(validation.labels))),
        device=outcomes[0].device,
        recipe=recipe.model_dump(exclude_defaults=True),
        arms=arms,
    )


def natural_counts(counts: NDArray[np.intp], size: int) -> NDArray[np.intp]:
    """`size` items in the data's own proportions, with at least one of each class."""
    spare = np.cumsum(counts - 1) * (size - len(counts)) // max(int(counts.sum()) - len(counts), 1)
    return np.asarray(1 + np.diff(spare, prepend=0))


def levelled_counts(counts: NDArray[np.intp], size: int) -> NDArray[np.intp]:
    """`size` items spread as evenly as the data allows: a class that is too small is kept whole."""
    quotas = np.zeros_like(counts)
    for done, of_class in enumerate(np.argsort(counts, kind="stable")):
        quotas[of_class] = min(counts[of_class], (size - quotas.sum()) // (len(counts) - done))
    return quotas


def stratified_sample(
    labels: NDArray[np.int32], quotas: NDArray[np.intp], *, seed: int
) -> NDArray[np.intp]:
    """`quotas` rows of each class. Under one seed, a smaller sample lies within a larger."""
    shuffled = np.random.default_rng(seed).permutation(len(labels))
    drawn = [shuffled[labels[shuffled] == label][:quota] for label, quota in enumerate(quotas)]
    return np.sort(np.concatenate(drawn))
