"""Fit a network to decoded examples, on any Keras backend."""

import math
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax
from tqdm import tqdm

from evenhand.core.errors import BadInput
from evenhand.core.metrics import figures
from evenhand.service.inputs.kinds import InputSpec
from evenhand.training.backend import Device, keras
from evenhand.training.data import Examples
from evenhand.training.fitting.balancing import balance
from evenhand.training.fitting.checkpoint import Checkpoint, best, run_digest, to_keep
from evenhand.training.fitting.debiasing import debias, error_gap
from evenhand.training.fitting.distillation import LABELS_ALONE, Guidance
from evenhand.training.fitting.fitted import Fitted, roster
from evenhand.training.fitting.fused_batch_norm import fuse_batch_norm
from evenhand.training.fitting.learner import Learner
from evenhand.training.fitting.optimisers import optimiser
from evenhand.training.models.building import build, logits_of
from evenhand.training.models.registry import default_net, find_net
from evenhand.training.recipe import Recipe

MAX_ROUNDS = 30
"""A round is a run of steps, then a validation and a checkpoint: one epoch, in a short fit."""
MAX_ROUND = 5000


def fit(
    train: Examples,
    validation: Examples,
    spec: InputSpec,
    recipe: Recipe,
    *,
    device: Device,
    guidance: Guidance = LABELS_ALONE,
    work: Path | None = None,
) -> tuple[Any, Fitted]:
    """The float32 network and its story. With a `work` folder, a stopped fit resumes."""
    net = find_net(recipe.net, spec.kind)
    run = run_digest(train, validation, recipe, device, guidance)
    checkpoint = Checkpoint.resume(work, run)
    classes = len(train.classes)
    balancing = balance(
        train.labels,
        classes,
        method=recipe.balance,
        seed=recipe.seed,
        strength=recipe.balance_strength,
    )
    debiasing = debias(balancing, train, recipe.debias) if recipe.debias else None
    balancing = debiasing.balancing if debiasing else balancing
    schedule = recipe.schedule(net.schedule, rows=len(balancing))
    recipe = recipe.settled(recipe.net or default_net(spec.kind), schedule, spec)
    steps = math.ceil(schedule.epochs * len(balancing) / schedule.batch_size)
    rounds = max(min(schedule.epochs, MAX_ROUNDS), steps // MAX_ROUND)
    # Only JAX on a GPU gains from running several steps in one call.
    at_once = 8 if device.is_gpu and keras.backend.backend() == "jax" and steps > 32 * rounds else 1
    length = math.ceil(steps / rounds / at_once) * at_once
    done = len(checkpoint.history)

    columns: dict[str, NDArray[Any]] = {"arrays": train.arrays, "labels": train.labels}
    columns |= {"groups": debiasing.groups} if debiasing else {}
    columns |= {} if guidance.votes is None else {"votes": guidance.votes}

    def batches() -> Iterator[tuple[dict[str, Any]]]:
        for rows in balancing.batches(schedule.batch_size, seed=recipe.seed, skip=done * length):
            yield ({name: column[rows] for name, column in columns.items()},)

    keras.utils.set_random_seed(recipe.seed)
    with device.in_use():
        network = build(net, spec, classes)
        if guidance.first_weights:
            _start_from(network, guidance.first_weights)
        for one in (network, *guidance.teachers):
            fuse_batch_norm(one)
        learner = Learner(
            network,
            recipe=recipe,
            balancing=balancing,
            augment=net.augment,
            teachers=guidance.teachers,
            debiasing=debiasing,
            answers=0 if guidance.votes is None else guidance.votes.shape[1],
        )
        learner.compile(
            optimizer=optimiser(schedule, steps=rounds * length, device=device),
            # TensorFlow's XLA has no affine transform, and is slower on a CPU.
            jit_compile=keras.backend.backend() == "jax",
            steps_per_execution=at_once,
        )
        learner.optimizer.build(learner.trainable_variables)
        if done:
            print(f"Resuming after epoch {checkpoint.history[-1]['epoch']:g}.", file=sys.stderr)
            checkpoint.restore(_state(learner))
        with tqdm(
            desc="Fitting", total=rounds * length, initial=done * length, unit="step", disable=None
        ) as bar:
            learner.fit(
                batches(),
                initial_epoch=done,
                epochs=rounds,
                steps_per_epoch=length,
                shuffle=False,
                verbose=0,
                callbacks=[_Rounds(validation, checkpoint, bar, schedule.epochs / rounds)],
            )

    kept = to_keep(checkpoint.history)
    in_float32 = build(net, spec, classes)
    in_float32.set_weights(network.get_weights() if kept == rounds - 1 else checkpoint.best_weights)
    return in_float32, Fitted(
        classes=train.classes,
        input=spec,
        recipe=recipe,
        device=str(device),
        history=tuple(checkpoint.history),
        kept=kept,
        roster=roster(train),
    )


class _Rounds(keras.callbacks.Callback):  # type: ignore[misc]
    """Shows progress, and ends each round with a validation and a checkpoint."""

    async_safe = True

    def __init__(self, validation: Examples, checkpoint: Checkpoint, bar: Any, span: float) -> None:
        super().__init__()
        self.validation, self.checkpoint, self.bar, self.span = validation, checkpoint, bar, span

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.began = time.perf_counter()
        self.at_once = self.model.steps_per_execution

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        # This runs in a thread, where reading `self.model` would race JAX for the weights.
        self.bar.update(self.at_once)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        seconds = time.perf_counter() - self.began
        if not math.isfinite(logs["loss"]):
            raise BadInput("the loss is no longer a number: try a lower --learning-rate")
        network, history = self.model.network, self.checkpoint.history
        row = {"epoch": (epoch + 1) * self.span, "seconds": seconds, "loss": float(logs["loss"])}
        row |= _validate(network, self.validation, self.model.recipe.debias)
        history.append({name: round(value, 5) for name, value in row.items()})
        if best(history) == epoch:
            self.checkpoint.best_weights = network.get_weights()
        self.checkpoint.save(_state(self.model))
        self.bar.write(
            f"Epoch {row['epoch']:.4g}: loss {row['loss']:.3f}, validation accuracy "
            f"{row['val_accuracy']:.1%}, balanced {row['val_balanced_accuracy']:.1%}",
            file=sys.stderr,
        )


def _validate(network: Any, validation: Examples, attribute: str | None) -> dict[str, float]:
    """`val_noise` is the standard error of the balanced accuracy."""
    log_scores = log_softmax(logits_of(network, validation.arrays), axis=1)
    log = validation.log(np.exp(log_scores))
    scored = figures(replace(log, groups={}))
    recalls = [one.recall for one in scored.classes.values() if one.recall]
    variance = sum(recall.estimate * (1 - recall.estimate) / recall.rows for recall in recalls)
    return {
        "val_loss": -float(log_scores[np.arange(len(validation)), validation.labels].mean()),
        "val_accuracy": scored.accuracy.estimate if scored.accuracy else 0.0,
        "val_balanced_accuracy": scored.balanced_accuracy or 0.0,
        "val_worst_recall": min(recall.estimate for recall in recalls),
        "val_noise": math.sqrt(variance) / len(recalls),
        **({"val_gap": error_gap(log, attribute)} if attribute else {}),
    }


def _start_from(network: Any, weights: Sequence[NDArray[Any]]) -> None:
    try:
        network.set_weights(weights)
    except ValueError:
        raise BadInput("the net has changed since the fit that --start-from names") from None


def _state(learner: Any) -> list[Any]:
    fitted = learner.voter or learner.network
    return [*fitted.variables, *learner.optimizer.variables, learner.seed.state]
