"""Imports a Keras model trained elsewhere, wrapped so that it takes pixels and gives logits."""

import math
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from evenhand.core.categorical import MISSING
from evenhand.core.errors import BadInput
from evenhand.core.names import class_key
from evenhand.service.inputs.kinds import ImageInput
from evenhand.service.model import store
from evenhand.service.model.artefact import Manifest
from evenhand.training.backend import keras
from evenhand.training.data import Dataset, Examples
from evenhand.training.data.class_names import match_classes, respell_aliases
from evenhand.training.data.dataset import VALIDATION
from evenhand.training.data.examples import decode
from evenhand.training.data.seen import subjects_to_leave_out
from evenhand.training.evaluation.holdout import Holdout
from evenhand.training.export.exporting import ExportResult, export, provenance
from evenhand.training.export.keras_file import load_untrusted
from evenhand.training.export.quantisation import significantly_better
from evenhand.training.export.scaling import NAMED_SCALINGS, PixelScaling
from evenhand.training.models.building import (
    layers_within,
    logits_of,
    short_reason,
)
from evenhand.training.models.input_choice import are_faces, sample_pictures
from evenhand.training.models.logits import are_probabilities, with_logarithm, without_softmax

MAX_PROBE_ITEMS = 1000
"""The items on which scalings and orders of classes are compared."""
ALPHA = 0.01


def import_model(
    file: Path,
    dataset: Dataset,
    *,
    name: str,
    classes: Sequence[str] = (),
    scale: str | None = None,
    bgr: bool = False,
    size: int | None = None,
    equalise: bool = False,
    faces: bool | None = None,
    split: str | None = None,
    about: str = "",
    int8: bool = True,
) -> ExportResult:
    """Calibrate on the data set's validation split; else on its test split, or on all of it."""
    store.check_name(name)
    if dataset.kind != "image":
        raise BadInput(f"`import` takes models of pictures; {dataset.source} holds {dataset.kind}")
    network = load_untrusted(file)
    height, width, channels = _picture_shape(network, size)
    faces = are_faces(sample_pictures(dataset)) if faces is None else faces
    spec = ImageInput(height=height, width=width, channels=channels, equalise=equalise, faces=faces)
    scalings = _scalings(scale, channels, bgr=bgr)
    names = _classes(network, dataset, classes)
    manifest = Manifest(
        name=name,
        about=about,
        classes=names,
        aliases=respell_aliases(dataset.aliases, names),
        input=spec,
        data=provenance(dataset),
    )
    held_out = _held_out(dataset, manifest, split)
    probe = held_out[np.random.default_rng(0).permutation(len(held_out))[:MAX_PROBE_ITEMS]]

    network = without_softmax(network)
    wrapped = {label: _wrapped(network, spec, scaling) for label, scaling in scalings.items()}
    outputs = {label: logits_of(one, probe.arrays) for label, one in wrapped.items()}
    scale = _choose_scaling(outputs, probe, network, any_order=not classes)
    if not classes:
        _check_order(outputs[scale], probe)
    network = wrapped[scale]
    if are_probabilities(outputs[scale]):
        network, int8 = with_logarithm(network), False

    recipe = {"imported": file.name, "scale": scale, "bgr": scalings[scale].bgr}
    data = provenance(dataset, validation=held_out)
    manifest = manifest.model_copy(update={"recipe": recipe, "data": data})
    return export(network, manifest, held_out=held_out, samples=held_out.arrays if int8 else None)


def _picture_shape(network: Any, size: int | None) -> tuple[int, int, Any]:
    if len(getattr(network, "inputs", None) or ()) != 1 or len(network.outputs) != 1:
        raise BadInput("the model must be built, and have one input and one output")
    match shape := tuple(network.inputs[0].shape[1:]):
        case (int(pixels),) if math.isqrt(pixels) ** 2 == pixels:
            height, width, channels = math.isqrt(pixels), math.isqrt(pixels), 1
        case (height, width):
            channels = 1
        case (height, width, 1 | 3 as channels):
            pass
        case _:
            raise BadInput(f"the model takes {shape}, not pictures as (height, width, 1 or 3)")
    if size and {height, width} - {size, None}:
        raise BadInput(f"--size {size}: the model takes {height}×{width}")
    height, width = height or size or 0, width or size or 0
    if not height or not width:
        raise BadInput("the model takes pictures of any size: give the --size it was trained at")
    if max(height, width) > 2048:
        raise BadInput(f"the model takes {height}×{width} pixels, and the most is 2048×2048")
    return height, width, channels


def _scalings(scale: str | None, channels: int, *, bgr: bool) -> dict[str, PixelScaling]:
    named = {scale: PixelScaling.named(scale)} if scale else NAMED_SCALINGS
    named = {label: replace(one, bgr=bgr or one.bgr) for label, one in named.items()}
    if suited := {label: one for label, one in named.items() if one.suits(channels)}:
        return suited
    raise BadInput(f"--scale or --bgr does not suit the model's {channels} channel(s)")


def _classes(network: Any, dataset: Dataset, given: Sequence[str]) -> tuple[str, ...]:
    """By default in sorted order, as Keras reads class folders."""
    classes = tuple(given) or dataset.classes
    if len(set(map(class_key, classes))) < len(classes):
        raise BadInput("--classes names a class twice")
    outputs = math.prod(side or 1 for side in network.outputs[0].shape[1:])
    if len(classes) != max(outputs, 2):
        raise BadInput(
            f"the model has {outputs} output(s), but {'--classes' if given else dataset.source} "
            f"has {len(classes)} class(es): name each output's class, in order, with --classes"
        )
    return classes


def _held_out(dataset: Dataset, manifest: Manifest, split: str | None) -> Examples:
    labels = match_classes(dataset.classes, manifest.classes)[dataset.labels]
    if unknown := [dataset.classes[c] for c in np.unique(dataset.labels[labels == MISSING])]:
        raise BadInput(f"{dataset.source} has classes that --classes lacks: {', '.join(unknown)}")
    split = split or ("validation" if (dataset.splits == VALIDATION).any() else None)
    holdout = Holdout.of(replace(dataset, classes=manifest.classes, labels=labels), [], split=split)
    distinct = ~holdout.leaked | holdout.by_subject
    items = holdout.dataset[distinct]
    familiar, notes = subjects_to_leave_out(items.labels, holdout.by_subject[distinct])
    for note in notes:
        print(note, file=sys.stderr)
    examples = decode(items[~familiar], manifest.input)
    if not len(examples):
        raise BadInput(f"{dataset.source} has no held-out picture that this model can take")
    return examples


def _wrapped(network: Any, spec: ImageInput, scaling: PixelScaling) -> Any:
    pixels = keras.Input(spec.shape)
    try:
        scaled = scaling(pixels)
        if (rank := len(network.inputs[0].shape)) < 4:
            scaled = keras.layers.Reshape(spec.shape[:2] if rank == 3 else (-1,))(scaled)
        outputs = keras.layers.Flatten()(keras.tree.flatten(network(scaled))[0])
    except (ValueError, TypeError) as error:
        raise BadInput(
            f"the model cannot take pictures of {spec.shape}: {short_reason(error)}"
        ) from None
    if outputs.shape[1] == 1:  # A single output is the logit of the second of two classes.
        outputs = keras.ops.concatenate([outputs * -0.5, outputs * 0.5], axis=1)
    return keras.Model(pixels, outputs)


def _choose_scaling(
    outputs: dict[str, NDArray[np.float32]], probe: Examples, network: Any, *, any_order: bool
) -> str:
    """The scaling that beats every other beyond noise. A wrong guess would serve a worse model."""
    if len(outputs) == 1:
        return next(iter(outputs))
    right = {}
    for label, logits in outputs.items():
        order = _best_order(logits, probe) if any_order else np.arange(len(probe.classes))
        right[label] = order[logits.argmax(axis=1)] == probe.labels
    best = max(right, key=lambda label: right[label].sum())
    rivals = [
        one for one in right if not significantly_better(right[best], right[one], alpha=ALPHA)
    ]
    scored = ", ".join(f"{label} {hits.mean():.0%}" for label, hits in right.items())
    if "raw" in rivals and _scales_itself(network):
        best = "raw"
    elif rivals != [best]:
        raise BadInput(
            f"the reference does not show how the model's pixels were scaled (accuracy: {scored})."
            " Give --scale: raw is 0 to 255, unit 0 to 1, and signed -1 to 1"
        )
    print(f"Taking --scale {best} (accuracy: {scored}).", file=sys.stderr)
    return best


def _scales_itself(network: Any) -> bool:
    for layer in layers_within(network):
        if isinstance(layer, keras.layers.Rescaling):
            return True
        if layer.trainable_weights and not isinstance(layer, keras.Model):
            break
    return False


def _best_order(logits: NDArray[np.float32], probe: Examples) -> NDArray[np.intp]:
    """The class for each output that makes the most predictions right."""
    confusion = 0.5 * np.eye(len(probe.classes))  # An output that never wins stays where it is.
    np.add.at(confusion, (logits.argmax(axis=1), probe.labels), 1)
    return np.asarray(linear_sum_assignment(confusion, maximize=True)[1])


def _check_order(logits: NDArray[np.float32], probe: Examples) -> None:
    order, predicted = _best_order(logits, probe), logits.argmax(axis=1)
    reordered, as_sorted = order[predicted] == probe.labels, predicted == probe.labels
    if significantly_better(reordered, as_sorted, alpha=ALPHA):
        raise BadInput(
            f"the model's outputs seem not to be in sorted order: that gives {as_sorted.mean():.0%}"
            f" accuracy, and --classes {','.join(probe.classes[c] for c in order)} gives "
            f"{reordered.mean():.0%}. Give --classes"
        )
