"""One training step as a Keras model: vary the batch, run the network, add up the loss.

It is all Keras operations, so any backend compiles the whole step for its device.
"""

from collections.abc import Sequence
from typing import Any

from evenhand.core.errors import BadInput
from evenhand.training.backend import keras
from evenhand.training.fitting.balancing import Balancing
from evenhand.training.fitting.debiasing import Debiasing
from evenhand.training.models.registry import Augment
from evenhand.training.recipe import Recipe

ops = keras.ops

TEACHING_TEMPERATURE = 2.0
TEACHERS_SHARE = 0.5
VOTES_WEIGHT = 1.0


class Learner(keras.Model):  # type: ignore[misc]
    """Takes `{"arrays": …, "labels": …}`, gives logits, and adds its own loss.

    With `answers`, a batch also has `"votes"`: each row's share of the votes for that many answers.
    A second head, which is not kept, learns them from the network's last features. So the answers
    need not be the classes, and they teach how alike items are where one label cannot.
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
        answers: int = 0,
    ) -> None:
        super().__init__(dtype="float32")
        self.network = network
        self.recipe = recipe
        self.balancing = balancing
        self.debiasing = debiasing
        self.augment = augment if recipe.augment else None
        self.teachers = list(teachers)
        self.voter = _with_second_head(network, answers) if answers else None
        self.seed = keras.random.SeedGenerator(recipe.seed)
        self.built = True

    def call(self, batch: dict[str, Any]) -> Any:
        arrays = batch["arrays"]
        targets = ops.one_hot(batch["labels"], len(self.balancing.prior), dtype="float32")
        votes = batch.get("votes")
        if keras.backend.standardize_dtype(arrays.dtype) == "uint8":
            arrays = ops.cast(arrays, "float32")
            if self.augment:
                arrays = self.augment(arrays, self.recipe, self.seed)
            if self.recipe.mixup:
                arrays, targets, votes = self._mix(arrays, targets, votes)
        if self.voter:
            logits, voted = self.voter(arrays, training=True)
            self.add_loss(-VOTES_WEIGHT * ops.mean(ops.sum(votes * ops.log_softmax(voted), axis=1)))
        else:
            logits = self.network(arrays, training=True)
        logits = ops.cast(logits, "float32")
        adjusted = self.debiasing.adjusted(logits, batch["groups"]) if self.debiasing else logits
        losses = self._cross_entropy(adjusted, targets)
        if self.teachers:
            losses += TEACHERS_SHARE * (self._disagreement(logits, arrays) - losses)
        if self.debiasing:
            gap = self.debiasing.gap(logits, batch["labels"], batch["groups"])
            losses += self.recipe.debias_strength * gap
        self.add_loss(ops.mean(losses))
        return logits

    def _mix(self, *columns: Any) -> list[Any]:
        """Mixup (Zhang et al. 2018): blend some rows with their neighbours, by up to half."""
        draws = keras.random.uniform((2, ops.shape(columns[0])[0]), dtype="float32", seed=self.seed)
        share = ops.where(draws[0] < self.recipe.mixup, draws[1] / 2, 0.0)

        def blended(column: Any) -> Any:
            by_row = ops.reshape(share, (-1, *[1] * (len(column.shape) - 1)))
            return column + by_row * (ops.roll(column, 1, axis=0) - column)

        return [None if column is None else blended(column) for column in columns]

    def _cross_entropy(self, logits: Any, targets: Any) -> Any:
        """Labels are smoothed towards the class mix: level smoothing would favour rare classes."""
        prior, weights, offsets = (
            ops.array(values)
            for values in (self.balancing.prior, self.balancing.weights, self.balancing.offsets)
        )
        targets += (self.recipe.smoothing or 0.0) * (prior - targets)
        return -ops.sum(targets * weights * ops.log_softmax(logits + offsets), axis=1)

    def _disagreement(self, logits: Any, arrays: Any) -> Any:
        """Distillation (Hinton et al. 2015), with the teachers shown the same varied pictures.

        They share out the batch. The gradient is linear in a teacher's probabilities, so on
        average it is that of their ensemble, at the cost of one teacher. For the same reason, where
        pictures may be mirrored, the teachers see half of them so: both views are then averaged.
        """
        if self.recipe.mirror:
            coins = keras.random.uniform((ops.shape(arrays)[0], 1, 1, 1), seed=self.seed)
            arrays = ops.where(coins < 0.5, ops.flip(arrays, axis=2), arrays)
        turns = [slice(first, None, len(self.teachers)) for first in range(len(self.teachers))]
        opinions = [
            ops.cast(teacher(arrays[turn], training=False), "float32")
            for teacher, turn in zip(self.teachers, turns, strict=True)
        ]
        taught, learnt = (
            ops.log_softmax(ops.concatenate(parts) / TEACHING_TEMPERATURE)
            for parts in (opinions, [logits[turn] for turn in turns])
        )
        taught = ops.stop_gradient(taught)
        divergence = ops.sum(ops.exp(taught) * (taught - learnt), axis=1)
        return TEACHING_TEMPERATURE**2 * ops.mean(divergence)


def _with_second_head(network: Any, answers: int) -> Any:
    last = network.layers[-1]
    if not isinstance(last, keras.layers.Dense):
        raise BadInput(f"--votes needs a net that ends in a Dense layer, not in {last.name}")
    voted = keras.layers.Dense(answers, dtype="float32")(last.input)
    return keras.Model(network.inputs[0], [network.outputs[0], voted])
