"""McNemar's test for items that come in clusters, which may be as few as one.

Only discordant items count: those that one model gets right and the other wrong. Between equal
models each is a gain or a loss with equal chance. If two of one subject have the correlation ρ,
a sum of gains and losses with the weights w has the variance (Eliasziw and Donner, 1991)

    Σ w² + ρ · Σ_subjects [(Σ w)² − Σ w²].

A class of one subject cannot show its own ρ, and one of two shows it badly. So ρ is learnt from
all subjects, with a beta-binomial likelihood, and the test is averaged over its posterior. The
variance is never under McNemar's, and the tails are heavy where subjects are few.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import gammaln, ndtr, ndtri, softmax

from evenhand.core.metrics.sums import Codes, Floats

CORRELATIONS = np.geomspace(0.001, 0.99, 24)
"""The values of ρ that are weighed."""
SUBJECT_EFFECT_SCALE = 0.15
"""The prior is even in how far equal models' accuracies on a subject differ, and fades from here.

It decides only where there are a handful of subjects. A lower one would then catch more real
losses, and stop more equal models.
"""
OWN_CORRELATION_PRIOR = 0.01
"""The prior chance that a cell's ρ is unrelated to that of the other items."""
GAIN_SHARES = (np.arange(41) + 0.5) / 41
"""The shares of discordant items that are gains, over which the likelihood is averaged."""
BISECTIONS = 14


@dataclass(frozen=True, slots=True)
class PairedItems:
    """Labelled items, and whether each of two models is right about each."""

    before: NDArray[np.bool_]
    after: NDArray[np.bool_]
    label: Codes
    subject: Codes
    """From 0. An item without a subject has a code of its own."""

    def __len__(self) -> int:
        return len(self.label)

    def __getitem__(self, rows: NDArray[np.bool_]) -> "PairedItems":
        return PairedItems(
            self.before[rows], self.after[rows], self.label[rows], self.subject[rows]
        )


@dataclass(frozen=True, slots=True)
class PairedTests:
    """Two models' accuracies in some cells, and how far chance moves their difference."""

    rows: Floats
    discordant: Floats
    before: Floats
    after: Floats
    errors: Floats
    """The standard error of each cell's loss, at each of `CORRELATIONS`."""
    posterior: Floats

    @classmethod
    def by_cell(cls, items: PairedItems, cell: Codes, weights: Floats | None = None) -> Self:
        """`cell` numbers the classes or groups from 0, and none is empty."""
        weights = np.ones(len(items)) if weights is None else weights
        totals = np.bincount(cell, weights)
        rows, differ = np.bincount(cell), items.before != items.after
        cells, span, weight = len(rows), items.subject.max() + 1, (weights / totals[cell])[differ]
        keys, unit = np.unique((cell * span + items.subject)[differ], return_inverse=True)
        cell_of_unit = keys // span
        discordant = np.bincount(cell[differ], minlength=cells)
        alone = np.bincount(cell[differ], weight**2, cells)
        together = np.bincount(cell_of_unit, np.bincount(unit, weight) ** 2, cells)
        gains = np.bincount(unit[items.after[differ]], minlength=len(keys))
        return cls(
            rows=rows.astype(np.float64),
            discordant=discordant.astype(np.float64),
            before=np.bincount(cell, weights * items.before) / totals,
            after=np.bincount(cell, weights * items.after) / totals,
            errors=np.sqrt(alone[:, None] + np.outer(together - alone, CORRELATIONS) + 1e-18),
            posterior=_posterior(gains, np.bincount(unit) - gains, cell_of_unit, discordant / rows),
        )

    @classmethod
    def accuracy(cls, items: PairedItems) -> Self:
        return cls.by_cell(items, np.zeros_like(items.label))

    @classmethod
    def balanced_accuracy(cls, items: PairedItems) -> Self:
        weights = 1 / np.bincount(items.label)[items.label]
        return cls.by_cell(items, np.zeros_like(items.label), weights)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        fields = cls.__dataclass_fields__
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in fields))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, cells: NDArray[np.bool_]) -> Self:
        return type(self)(*(getattr(self, name)[cells] for name in self.__dataclass_fields__))

    @property
    def loss(self) -> Floats:
        return self.before - self.after

    def chance(self, loss: Floats) -> Floats:
        """How often an equally good model loses this much or more: the one-sided p-value."""
        return np.asarray((self.posterior * ndtr(-loss[:, None] / self.errors)).sum(axis=1))

    def margin(self, alpha: Floats) -> Floats:
        """The loss that an equally good model exceeds with the chance `alpha`, up to a half."""
        low, high = -ndtri(np.clip(alpha, 1e-300, 0.5)) * self.errors[:, [0, -1]].T
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            rare = self.chance(middle) <= alpha
            low, high = np.where(rare, low, middle), np.where(rare, middle, high)
        return np.asarray(high)


def _posterior(gains: Codes, losses: Codes, cell: Codes, disagreement: Floats) -> Floats:
    """The posterior of ρ for each cell, from the gains and losses of each subject in each cell.

    A cell and the other items each have a mean of their own, so that a real loss in the cell is
    not taken for a difference between subjects. The others' mean may well be that of equal models.
    """
    subject_effect = np.outer(disagreement, np.sqrt(CORRELATIONS))
    prior = np.log(subject_effect + 1e-12) - np.log1p((subject_effect / SUBJECT_EFFECT_SCALE) ** 4)
    prior -= _log_sum(prior)[:, None]
    if (gains + losses).max(initial=0) < 2:  # ρ has no part in any variance.
        return np.asarray(np.exp(prior))
    concentration = (1 / CORRELATIONS - 1)[:, None]

    def log_rising(counts: Codes, start: Floats) -> Floats:
        """By cell, the sum over its subjects of log Γ(start + count) / Γ(start)."""
        values, index = np.unique(counts, return_inverse=True)
        table = gammaln(values[:, None] + start.ravel()) - gammaln(start.ravel())
        shape = len(disagreement), len(values)
        occurrences = csr_array((np.ones(len(cell)), (cell, index)), shape=shape)
        return np.asarray(occurrences @ table).reshape(-1, *start.shape)

    inside = (
        log_rising(gains, concentration * GAIN_SHARES)
        + log_rising(losses, concentration * (1 - GAIN_SHARES))
        - log_rising(gains + losses, concentration)
    )
    outside = inside.sum(axis=0) - inside
    own = prior + _log_sum(inside)
    others = np.logaddexp(
        _log_sum(outside) - np.log(len(GAIN_SHARES)), outside[..., len(GAIN_SHARES) // 2]
    )
    unrelated = np.log(OWN_CORRELATION_PRIOR) + _log_sum(prior + others)[:, None]
    return np.asarray(softmax(own + np.logaddexp(others, unrelated), axis=1))


def _log_sum(logs: Floats) -> Floats:
    """SciPy's `logsumexp` over the last axis, at a fraction of its cost on small arrays."""
    largest = logs.max(axis=-1)
    return np.asarray(largest + np.log(np.exp(logs - largest[..., None]).sum(axis=-1)))
