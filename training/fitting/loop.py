"""The training loop: fits a network to decoded examples, on any Keras backend."""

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
from evenhand.training.fitting.checkpoint import Checkpoint, run_digest, select_round
from evenhand.training.fitting.debiasing import debias, error_gap
from evenhand.training.fitting.fit_record import FitRecord, digest_items
from evenhand.training.fitting.optimisers import optimiser
from evenhand.training.fitting.training_model import TrainingModel
from evenhand.training.keras_internals import AsyncCallback, fuse_batch_norm
from evenhand.training.models.building import build, layers_within, logits_of
from evenhand.training.models.registry import default_net, find_net
from evenhand.training.recipe import Recipe

MAX_ROUNDS = 30
"""A round is a run of steps, then a validation and a checkpoint: one epoch, in a short fit."""
MAX_ROUND_STEPS = 5000


def fit(
    train: Examples,
    validation: Examples,
    spec: InputSpec,
    recipe: Recipe,
    *,
    device: Device,
    teachers: Sequence[Any] = (),
    votes: NDArray[np.float32] | None = None,
    initial_weights: Sequence[NDArray[Any]] = (),
    work: Path | None = None,
) -> tuple[Any, FitRecord]:
    """The fitted network, in float32, and the record of its fit.

    `teachers` are networks to distil from, and `votes` each training item's share of the raters'
    votes. With a `work` folder, a stopped fit resumes.
    """
    net = find_net(recipe.net, spec.kind)
    run = run_digest(
        train,
        validation,
        recipe,
        device,
        teachers=teachers,
        votes=votes,
        initial_weights=initial_weights,
    )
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
    recipe = recipe.resolved(recipe.net or default_net(spec.kind), schedule, spec)
    steps = math.ceil(schedule.epochs * len(balancing) / schedule.batch_size)
    rounds = max(min(schedule.epochs, MAX_ROUNDS), steps // MAX_ROUND_STEPS)
    # Only JAX on a GPU gains from running several steps in one call.
    steps_per_call = (
        8 if device.is_gpu and keras.backend.backend() == "jax" and steps > 32 * rounds else 1
    )
    round_steps = math.ceil(steps / rounds / steps_per_call) * steps_per_call
    rounds_done = len(checkpoint.history)

    columns: dict[str, NDArray[Any]] = {"arrays": train.arrays, "labels": train.labels}
    columns |= {"groups": debiasing.groups} if debiasing else {}
    columns |= {} if votes is None else {"votes": votes}

    def batches() -> Iterator[tuple[dict[str, Any]]]:
        for rows in balancing.batches(
            schedule.batch_size, seed=recipe.seed, skip=rounds_done * round_steps
        ):
            yield ({name: column[rows] for name, column in columns.items()},)

    keras.utils.set_random_seed(recipe.seed)
    with device.in_use():
        network = build(net, spec, classes)
        if initial_weights:
            _start_from(network, initial_weights)
        for one in (network, *teachers):
            fuse_batch_norm(layers_within(one))
        model = TrainingModel(
            network,
            recipe=recipe,
            balancing=balancing,
            augment=net.augment,
            teachers=teachers,
            debiasing=debiasing,
            vote_columns=0 if votes is None else votes.shape[1],
        )
        model.compile(
            optimizer=optimiser(schedule, steps=rounds * round_steps, device=device),
            # TensorFlow's XLA has no affine transform, and is slower on a CPU.
            jit_compile=keras.backend.backend() == "jax",
            steps_per_execution=steps_per_call,
        )
        model.optimizer.build(model.trainable_variables)
        if rounds_done:
            print(f"Resuming after epoch {checkpoint.history[-1]['epoch']:g}.", file=sys.stderr)
            checkpoint.restore(model.resumable_variables())
        with tqdm(
            desc="Fitting",
            total=rounds * round_steps,
            initial=rounds_done * round_steps,
            unit="step",
            disable=None,
        ) as bar:
            model.fit(
                batches(),
                initial_epoch=rounds_done,
                epochs=rounds,
                steps_per_epoch=round_steps,
                shuffle=False,
                verbose=0,
                callbacks=[_RoundCallback(validation, checkpoint, bar, schedule.epochs / rounds)],
            )

    kept = select_round(checkpoint.history)
    in_float32 = build(net, spec, classes)
    in_float32.set_weights(network.get_weights() if kept == rounds - 1 else checkpoint.best_weights)
    return in_float32, FitRecord(
        classes=train.classes,
        input=spec,
        recipe=recipe,
        device=str(device),
        history=tuple(checkpoint.history),
        kept=kept,
        items_digest=digest_items(train),
    )


class _RoundCallback(AsyncCallback):
    """Shows progress, and ends each round with a validation and a checkpoint."""

    def __init__(
        self, validation: Examples, checkpoint: Checkpoint, bar: Any, round_epochs: float
    ) -> None:
        super().__init__()
        self.validation, self.checkpoint, self.bar, self.round_epochs = (
            validation,
            checkpoint,
            bar,
            round_epochs,
        )

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.began = time.perf_counter()
        self.steps_per_call = self.model.steps_per_execution

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        # This runs in a thread, where reading `self.model` would race JAX for the weights.
        self.bar.update(self.steps_per_call)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        seconds = time.perf_counter() - self.began
        if not math.isfinite(logs["loss"]):
            raise BadInput("the loss is no longer a number: try a lower --learning-rate")
        network = self.model.network
        row = {
            "epoch": (epoch + 1) * self.round_epochs,
            "seconds": seconds,
            "loss": float(logs["loss"]),
        }
        row |= _validate(network, self.validation, self.model.recipe.debias)
        self.checkpoint.add_round(row, network)
        self.checkpoint.save(self.model.resumable_variables())
        self.bar.write(
            f"Epoch {row['epoch']:.4g}: loss {row['loss']:.3f}, validation accuracy "
            f"{row['val_accuracy']:.1%}, balanced {row['val_balanced_accuracy']:.1%}",
            file=sys.stderr,
        )


def _validate(network: Any, validation: Examples, attribute: str | None) -> dict[str, float]:
    """`val_noise` is the standard error of the balanced accuracy."""
    logits = logits_of(network, validation.arrays)
    if not np.isfinite(logits).all():
        raise BadInput(
            "the net's outputs on validation are not numbers: try a lower --learning-rate, "
            "or --device cpu, which computes in float32"
        )
    log_scores = log_softmax(logits, axis=1)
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
