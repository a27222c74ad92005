"""Knowledge distillation (Hinton et al. 2015): loading the teachers, and the student's loss."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from evenhand.core.errors import BadInput
from evenhand.service.inputs.kinds import InputSpec
from evenhand.service.model import store
from evenhand.service.model.artefact import Manifest
from evenhand.training.backend import Device, keras
from evenhand.training.data.class_names import class_order
from evenhand.training.fitting.fit_record import FitRecord
from evenhand.training.models.building import layers_within, load_network
from evenhand.training.models.input_choice import describe_input

ops = keras.ops

TEMPERATURE = 2.0


def find_teacher(name: str) -> tuple[Path, FitRecord | Manifest]:
    """The folder and the description of a finished fit, or of a stored model."""
    if Path(name).is_dir() and name != store.BUNDLED:
        return Path(name), FitRecord.open(Path(name))
    artefact = store.find(name)
    return artefact.folder, artefact.manifest


def load_teacher(name: str, classes: tuple[str, ...], spec: InputSpec, device: Device) -> Any:
    """A frozen network from a work folder or the store, in the device's precision.

    Its logits are in the order of `classes`.
    """
    folder, about = find_teacher(name)
    if (order := class_order(classes, about.classes)) is None:
        raise BadInput(f"the teacher {name} has other classes: {', '.join(about.classes)}")
    if about.input != spec:
        raise BadInput(
            f"the teacher {name} takes {describe_input(about.input)}, not {describe_input(spec)}"
        )
    with device.in_use():
        network = load_network(folder)
    network.trainable = False
    for layer in list(layers_within(network))[:-1]:
        layer.dtype_policy = device.policy
    if (order == np.arange(len(order))).all():
        return network
    # Another spelling of a class may sort elsewhere.
    reordered = keras.Model(network.inputs[0], ops.take(network.outputs[0], order, axis=1))
    reordered.trainable = False
    return reordered


def distillation_loss(
    teachers: Sequence[Any], arrays: Any, logits: Any, *, mirror: bool, seed: Any
) -> Any:
    """T² · KL(teacher ‖ student) at temperature T, on the augmented batch that the student saw.

    The teachers share out the batch. The gradient is linear in a teacher's probabilities, so on
    average it is that of their ensemble, at the cost of one teacher. For the same reason, where
    pictures may be mirrored, the teachers see half of them so: both views are then averaged.
    """
    if mirror:
        coins = keras.random.uniform((ops.shape(arrays)[0], 1, 1, 1), seed=seed)
        arrays = ops.where(coins < 0.5, ops.flip(arrays, axis=2), arrays)
    shards = [slice(first, None, len(teachers)) for first in range(len(teachers))]
    teacher_logits = [
        ops.cast(teacher(arrays[shard], training=False), "float32")
        for teacher, shard in zip(teachers, shards, strict=True)
    ]
    log_teacher, log_student = (
        ops.log_softmax(ops.concatenate(parts) / TEMPERATURE)
        for parts in (teacher_logits, [logits[shard] for shard in shards])
    )
    log_teacher = ops.stop_gradient(log_teacher)
    divergence = ops.sum(ops.exp(log_teacher) * (log_teacher - log_student), axis=1)
    return TEMPERATURE**2 * ops.mean(divergence)
