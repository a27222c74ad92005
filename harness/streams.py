"""Simulated traffic: prediction logs resampled from a model's outputs, with shifts and faults."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from evenhand.core.categorical import MISSING, Categorical
from evenhand.core.prediction_log import PredictionLog, concatenate


def draw(pool: PredictionLog, rows: int, random: Generator) -> PredictionLog:
    return pool[random.integers(len(pool), size=rows)]


def blend(
    healthy: PredictionLog, faulty: PredictionLog, share: float, rows: int, random: Generator
) -> PredictionLog:
    """Each row is one of the faulty ones with the chance `share`."""
    picks = np.where(
        random.random(rows) < share,
        len(healthy) + random.integers(len(faulty), size=rows),
        random.integers(len(healthy), size=rows),
    )
    return concatenate([healthy, faulty])[picks]


def faulty_stream(
    healthy: PredictionLog, faulty: PredictionLog, share: float, seed: int, rows: int
) -> tuple[PredictionLog, int]:
    """A stream and the row of its fault's onset, which comes after 2,000 to 4,000 healthy rows."""
    random = np.random.default_rng(seed)
    onset = int(random.integers(2000, 4001))
    parts = [draw(healthy, onset, random), blend(healthy, faulty, share, rows, random)]
    return concatenate(parts), onset


def crowd(
    pool: PredictionLog, class_: int, share: float, rows: int, random: Generator
) -> PredictionLog:
    """Label shift: a healthy model's outputs, of which `share` truly belong to one class."""
    return blend(pool[pool.label != class_], pool[pool.label == class_], share, rows, random)


def labelled(log: PredictionLog, share: float, random: Generator) -> PredictionLog:
    return replace(log, label=np.where(random.random(len(log)) < share, log.label, MISSING))


def unlabelled(log: PredictionLog) -> PredictionLog:
    return replace(log, label=None)


def unscored(log: PredictionLog) -> PredictionLog:
    return replace(log, scores=None)


def sites(
    pools: Sequence[PredictionLog], rows: int, random: Generator, shares=None
) -> PredictionLog:
    """Groups `site=0`, `site=1`... each drawn from its own pool."""
    site = random.choice(len(pools), rows, p=shares).astype(np.int32)
    sizes = np.array([len(pool) for pool in pools])
    picks = (sizes.cumsum() - sizes)[site] + random.integers(sizes[site])
    names = tuple(map(str, range(len(pools))))
    return replace(concatenate(pools)[picks], groups={"site": Categorical(site, names)})


def visits(pool: PredictionLog, count: int, frames: int, random: Generator) -> PredictionLog:
    """One subject after another, each giving the same output in every frame."""
    log = pool[random.integers(len(pool), size=count).repeat(frames)]
    return replace(log, subject=random.integers(1, 2**62, count, np.uint64).repeat(frames))


def timed(log: PredictionLog, rate: float, start: float = 1.8e9) -> PredictionLog:
    return replace(log, time=start + np.arange(len(log)) / rate)


def mistaken(
    pool: PredictionLog, points: float, random: Generator, class_: int | None = None
) -> PredictionLog:
    """The pool ten times over, with its accuracy or one class's recall lower by `points`."""
    pool = pool[np.tile(np.arange(len(pool)), 10)]
    among = np.ones(len(pool), bool) if class_ is None else pool.label == class_
    right = np.flatnonzero(among & (pool.predicted == pool.label))
    source = np.arange(len(pool))
    for row in random.choice(right, round(points * among.sum()), replace=False):
        while pool.predicted[source[row]] == pool.label[row]:
            source[row] = random.integers(len(pool))
    return replace(pool[source], label=pool.label)


def from_logits(classes: tuple[str, ...], logits, label) -> PredictionLog:
    scores = np.exp(logits - logits.max(axis=1, keepdims=True), dtype=np.float32)
    scores /= scores.sum(axis=1, keepdims=True)
    return PredictionLog(
        classes, scores.argmax(axis=1).astype(np.int32), scores, label.astype(np.int32)
    )


@dataclass(frozen=True)
class Synthetic:
    """A linear classifier of points scattered about one centre for each class.

    Classes differ in difficulty. Nothing in it comes from the sample outputs.
    """

    classes: int
    lopsided: bool = False
    """Class shares fall with the square of their rank, or for many classes as Zipf's law has it."""
    separation: float = 1.0

    def sample(
        self, rows: int, random: Generator, *, shares=None, fault=lambda x: x
    ) -> PredictionLog:
        """`fault` is applied to the points, which have 32 dimensions."""
        own = np.random.default_rng(self.classes)
        spread = self.separation * (0.14 + 0.08 * np.log(self.classes))
        centres = own.normal(0, spread, (self.classes, 32)) * own.uniform(
            0.8, 1.2, (self.classes, 1)
        )
        label = random.choice(self.classes, rows, p=self.shares if shares is None else shares)
        points = fault(centres[label] + random.standard_normal((rows, 32)))
        bias = np.log(self.shares) - np.square(centres).sum(axis=1) / 2
        logits = points.astype(np.float32) @ centres.T.astype(np.float32) + bias.astype(np.float32)
        return from_logits(tuple(f"c{code}" for code in range(self.classes)), logits, label)

    @property
    def shares(self):
        power = 0 if not self.lopsided else 2 if self.classes < 20 else 1
        weights = np.arange(1.0, self.classes + 1) ** -power
        return weights / weights.sum()

    def favouring(self, class_: int, share: float):
        others = self.shares * (np.arange(self.classes) != class_)
        return others / others.sum() * (1 - share) + share * (others == 0)


def fainter(points):
    return points * 0.6


def noisier(points):
    return points + np.random.default_rng(0).standard_normal(points.shape)


def shifted(points):
    return points + np.random.default_rng(0).normal(0, 0.7, 32)


def half_lost(points):
    return points * (np.arange(32) % 2)


def nearly_constant(points):
    return points * 0.15 + np.random.default_rng(0).normal(0, 1.5, 32)
