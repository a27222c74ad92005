"""The `train` command's two steps: fit into a work folder, then export from it and store."""

import hashlib
import importlib.util
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from monitoring.errors import BadInput
from service import store
from service.artefact import NETWORK_FILE, Manifest, Provenance
from service.inputs.kinds import ImageInput, InputSpec
from training.backend import Device, choose_device
from training.data import Dataset, Examples, Prepared, prepare
from training.fit import fit
from training.fitted import Fitted, roster
from training.input_choice import choose_input
from training.networks import load_network
from training.recipe import Recipe

if TYPE_CHECKING:
    from training.export import Stored


def train(
    dataset: Dataset,
    recipe: Recipe,
    *,
    name: str,
    device: str = "auto",
    work: Path | None = None,
    int8: bool = True,
) -> "Stored":
    """Fit, export and store. A run that is stopped resumes when it is asked for again."""
    store.check_name(name)
    if not importlib.util.find_spec("tensorflow"):
        raise BadInput("export needs TensorFlow: use --fit-only here, and --fitted where it is")
    chosen = choose_device(device)
    spec = choose_input(dataset, recipe)
    prepared = prepare(dataset, spec)
    folder = work or _work_folder(name, prepared, recipe, chosen)
    _fit_into(folder, prepared, spec, recipe, chosen)
    stored = _export_from(folder, dataset, prepared, name=name, int8=int8)
    if work is None:
        shutil.rmtree(folder)
    return stored


def fit_only(dataset: Dataset, recipe: Recipe, *, work: Path, device: str = "auto") -> Fitted:
    """The first step, which needs neither TensorFlow, LiteRT nor BentoML."""
    chosen = choose_device(device)
    spec = choose_input(dataset, recipe)
    return _fit_into(work, prepare(dataset, spec), spec, recipe, chosen)


def export_fitted(dataset: Dataset, *, work: Path, name: str, int8: bool = True) -> "Stored":
    """The second step, which needs no GPU."""
    store.check_name(name)
    spec = Fitted.open(work).input
    if spec.kind != dataset.kind:
        raise BadInput(f"the network in {work} takes {spec.kind}, not {dataset.kind}")
    return _export_from(work, dataset, prepare(dataset, spec), name=name, int8=int8)


def _fit_into(
    work: Path, prepared: Prepared, spec: InputSpec, recipe: Recipe, device: Device
) -> Fitted:
    if isinstance(spec, ImageInput):
        mirror = spec.faces if recipe.mirror is None else recipe.mirror
        found = {"size": spec.height, "colour": spec.channels == 3, "faces": spec.faces}
        recipe = recipe.model_copy(update={**found, "mirror": mirror})
    teachers = [_teacher(one, prepared.train.classes, spec, device) for one in recipe.teachers]
    try:
        work.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"cannot make the work folder {work}: {error.strerror}") from None
    print(f"Fitting {len(prepared.train):,} items ({spec}) on {device}.", file=sys.stderr)
    network, fitted = fit(
        prepared.train,
        _held_out(prepared),
        spec,
        recipe,
        device=device,
        teachers=teachers,
        work=work,
    )
    network.save(work / NETWORK_FILE)
    fitted.save(work)
    return fitted


def _export_from(
    work: Path, dataset: Dataset, prepared: Prepared, *, name: str, int8: bool
) -> "Stored":
    from training.export import Stored, export

    fitted = Fitted.open(work)
    if (fitted.classes, fitted.roster) != (prepared.train.classes, roster(prepared.train)):
        raise BadInput(
            f"the network in {work} was fitted on other items, so this validation split may not "
            "be held out: give the same DATA, --merge and --subject"
        )
    splits = {"train": prepared.train, "validation": prepared.validation, "test": prepared.test}
    manifest = Manifest(
        name=name,
        version="",
        classes=fitted.classes,
        aliases=dict(dataset.aliases),
        input=fitted.input,
        precision="float32",
        data=Provenance(
            name=dataset.source.name,
            counts={split: class_counts(items) for split, items in splits.items() if len(items)},
            leaked=int(prepared.validation.leaked.sum()),
            groups=tuple(dataset.groups),
            subject=dataset.subject_column,
        ),
        recipe=fitted.recipe.model_dump(mode="json"),
        device=fitted.device,
        history=fitted.history,
    )
    print("Exporting.", file=sys.stderr)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        shutil.copyfile(work / NETWORK_FILE, folder / NETWORK_FILE)
        prepared.record(folder)
        samples = prepared.train.arrays if int8 else None
        export(folder, manifest, held_out=_held_out(prepared), samples=samples)
        return Stored.of(store.find(store.save(folder, name)))


def class_counts(examples: Examples) -> dict[str, int]:
    counts = np.bincount(examples.labels, minlength=len(examples.classes))
    return dict(zip(examples.classes, counts.tolist(), strict=True))


def _held_out(prepared: Prepared) -> Examples:
    return prepared.validation[~prepared.validation.leaked]


def _teacher(name: str, classes: tuple[str, ...], spec: InputSpec, device: Device) -> Any:
    """From a fitted folder or the store, frozen and in the device's precision."""
    about: Fitted | Manifest
    if Path(name).is_dir():
        folder, about = Path(name), Fitted.open(Path(name))
    else:
        artefact = store.find(name)
        folder, about = artefact.folder, artefact.manifest
    if (about.classes, about.input) != (classes, spec):
        raise BadInput(f"the teacher {name} has other classes or another input ({about.input})")
    with device.in_use():
        teacher = load_network(folder)
    teacher.trainable = False
    for layer in teacher.layers[:-1]:
        layer.dtype_policy = device.policy
    return teacher


def _work_folder(name: str, prepared: Prepared, recipe: Recipe, device: Device) -> Path:
    """In the user's cache, and the same for the same command on the same data."""
    digest = hashlib.sha256(f"{recipe!r} {device}".encode())
    for examples in (prepared.train, prepared.validation):
        digest.update(np.ascontiguousarray(examples.arrays).data)
        digest.update(examples.labels.tobytes())
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "evenhand" / f"{name}-{digest.hexdigest()[:12]}"
