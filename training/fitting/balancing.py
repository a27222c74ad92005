"""What `--balance` does: which rows make an epoch, and how the loss treats each class."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np
from numpy.typing import NDArray

from evenhand.training.data.dataset import RowIndices
from evenhand.training.recipe import BalanceMethod


@dataclass(frozen=True, slots=True)
class Balancing:
    """A plan for class imbalance: how rows are sampled, and how the loss is weighted."""

    pools: tuple[RowIndices, ...]
    """Sets of rows that are sampled separately: one for each class."""
    quotas: tuple[int, ...]
    """How many rows of each pool an epoch holds."""
    prior: NDArray[np.float32]
    """Each class's share of an epoch."""
    weights: NDArray[np.float32]
    """The weight of each class's loss. They average 1 over an epoch."""
    offsets: NDArray[np.float32]
    """Added to the logits in the loss, and not when predicting."""

    def __len__(self) -> int:
        return sum(self.quotas)

    def epoch(self, number: int, *, seed: int) -> RowIndices:
        """Shuffled rows. No row comes twice until all of its pool have come once."""
        random = np.random.default_rng([seed, number])
        drawn = zip(self.pools, self.quotas, strict=True)
        return random.permutation(
            np.concatenate([np.resize(random.permutation(pool), quota) for pool, quota in drawn])
        )

    def batches(self, size: int, *, seed: int, skip: int = 0) -> Iterator[RowIndices]:
        """Endless full batches, running on from epoch to epoch, after the first `skip`."""
        first, start = divmod(skip * size, len(self))
        waiting = self.epoch(first, seed=seed)[start:]
        for number in count(first + 1):
            while len(waiting) >= size:
                yield waiting[:size]
                waiting = waiting[size:]
            waiting = np.concatenate([waiting, self.epoch(number, seed=seed)])


def balance(
    labels: NDArray[np.int32],
    classes: int,
    *,
    method: BalanceMethod,
    seed: int,
    strength: float = 1.0,
) -> Balancing:
    """Every class must have a row.

    - `trim` cuts each class down to the median class's size, once, and keeps smaller ones whole.
    - `oversample` gives each class an equal share of an epoch of the usual length.
    - `weights` weighs each class's loss by the inverse of its share.
    - `logit` adds the logarithm of each class's share to its logit in the loss, so that the
      network itself learns the answer for balanced classes (Menon et al. 2021). A `strength` under
      1 scales that term, and so leaves the answer part of the way to the data's own class mix.
    """
    pools = [np.flatnonzero(labels == label) for label in range(classes)]
    if method == "trim":
        level = sorted(map(len, pools))[(classes - 1) // 2]
        random = np.random.default_rng(seed)
        pools = [random.permutation(pool)[:level] for pool in pools]
    quotas = [-(-len(labels) // classes) if method == "oversample" else len(p) for p in pools]
    prior = (np.array(quotas) / sum(quotas)).astype(np.float32)
    return Balancing(
        pools=tuple(pools),
        quotas=tuple(quotas),
        prior=prior,
        weights=1 / (classes * prior) if method == "weights" else np.ones_like(prior),
        offsets=strength * np.log(prior) if method == "logit" else np.zeros_like(prior),
    )
