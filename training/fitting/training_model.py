"""One training step as a Keras model: augment the batch, run the network, add up the loss.

It is all Keras operations, so any backend compiles the whole step for its device.
"""

from collections.abc import Sequence
from typing import Any

from evenhand.core.errors import BadInput
from evenhand.training.backend import keras
from evenhand.training.fitting.balancing import Balancing
from evenhand.training.fitting.debiasing import Debiasing
from evenhand.training.fitting.distillation import distillation_loss
from evenhand.training.keras_internals import seed_state
from evenhand.training.models.net import Augment
from evenhand.training.recipe import Recipe

ops = keras.ops

DISTILLATION_WEIGHT = 0.5
VOTES_WEIGHT = 1.0


class TrainingModel(keras.Model):  # type: ignore[misc]
    """Wraps a network with its augmentation and its loss, for the length of a fit.

    It takes `{"arrays": …, "labels": …}` and gives logits. With `vote_columns`, a batch also has
    `"votes"`: each row's share of the raters' votes for that many answers. An auxiliary head, which
    is not kept, learns them from the network's last features. So the answers need not be the
    classes, and they teach how alike items are where one label cannot.
    """

    def __init__(
        self,
        network: Any,
        *,
        recipe: Recipe,
        balancing: Balancing,
        augment: Augment | None,
        teachers: Sequence[Any] = (),
        debiasing: Debiasing | None = None,
        vote_columns: int = 0,
    ) -> None:
        super().__init__(dtype="float32")
        self.network = network
        self.recipe = recipe
        self.balancing = balancing
        self.debiasing = debiasing
        self.augment = augment if recipe.augment else None
        self.teachers = list(teachers)
        self.with_vote_head = _add_vote_head(network, vote_columns) if vote_columns else None
        self.seed = keras.random.SeedGenerator(recipe.seed)
        self.built = True

    def resumable_variables(self) -> list[Any]:
        """Those of the network, the optimiser and the random generator, in a checkpoint's order."""
        fitted = self.with_vote_head or self.network
        return [*fitted.variables, *self.optimizer.variables, seed_state(self.seed)]

    def call(self, batch: dict[str, Any]) -> Any:
        arrays = batch["arrays"]
        targets = ops.one_hot(batch["labels"], len(self.balancing.prior), dtype="float32")
        votes = batch.get("votes")
        if keras.backend.standardize_dtype(arrays.dtype) == "uint8":
            arrays = ops.cast(arrays, "float32")
            if self.augment:
                arrays = self.augment(arrays, self.recipe, self.seed)
            if self.recipe.mixup:
                arrays, targets, votes = self._mixup(arrays, targets, votes)
        if self.with_vote_head:
            logits, vote_logits = self.with_vote_head(arrays, training=True)
            self.add_loss(
                -VOTES_WEIGHT * ops.mean(ops.sum(votes * ops.log_softmax(vote_logits), axis=1))
            )
        else:
            logits = self.network(arrays, training=True)
        logits = ops.cast(logits, "float32")
        adjusted = self.debiasing.adjusted(logits, batch["groups"]) if self.debiasing else logits
        losses = self._cross_entropy(adjusted, targets)
        if self.teachers:
            distilled = distillation_loss(
                self.teachers, arrays, logits, mirror=bool(self.recipe.mirror), seed=self.seed
            )
            losses += DISTILLATION_WEIGHT * (distilled - losses)
        if self.debiasing:
            gap = self.debiasing.gap(logits, batch["labels"], batch["groups"])
            losses += self.recipe.debias_strength * gap
        self.add_loss(ops.mean(losses))
        return logits

    def _mixup(self, *columns: Any) -> list[Any]:
        """Mixup (Zhang et al. 2018): blend some rows with their neighbours, by up to half."""
        draws = keras.random.uniform((2, ops.shape(columns[0])[0]), dtype="float32", seed=self.seed)
        share = ops.where(draws[0] < self.recipe.mixup, draws[1] / 2, 0.0)

        def blended(column: Any) -> Any:
            by_row = ops.reshape(share, (-1, *[1] * (len(column.shape) - 1)))
            return column + by_row * (ops.roll(column, 1, axis=0) - column)

        return [None if column is None else blended(column) for column in columns]

    def _cross_entropy(self, logits: Any, targets: Any) -> Any:
        """Labels are smoothed towards the class mix, as a uniform one favours rare classes."""
        prior, weights, offsets = (
            ops.array(values)
            for values in (self.balancing.prior, self.balancing.weights, self.balancing.offsets)
        )
        targets += (self.recipe.smoothing or 0.0) * (prior - targets)
        return -ops.sum(targets * weights * ops.log_softmax(logits + offsets), axis=1)


def _add_vote_head(network: Any, vote_columns: int) -> Any:
    last = network.layers[-1]
    if not isinstance(last, keras.layers.Dense):
        raise BadInput(f"--votes needs a net that ends in a Dense layer, not in {last.name}")
    vote_logits = keras.layers.Dense(vote_columns, dtype="float32")(last.input)
    return keras.Model(network.inputs[0], [network.outputs[0], vote_logits])
