"""The `train` command's two steps: fit into a work folder, then export from it and store."""

import fcntl
import importlib.util
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evenhand.core.errors import BadInput
from evenhand.service.model import store
from evenhand.service.model.artefact import NETWORK_FILE, Manifest
from evenhand.training.backend import choose_device
from evenhand.training.data import Dataset, Examples, PreparedSplits, prepare
from evenhand.training.data.class_names import adopt_classes
from evenhand.training.data.seen import has_digests
from evenhand.training.data.votes import read_votes
from evenhand.training.fitting.checkpoint import run_digest
from evenhand.training.fitting.distillation import load_teacher
from evenhand.training.fitting.fit_record import FitRecord
from evenhand.training.fitting.lineage import lineage_of, recorded_lineage
from evenhand.training.fitting.loop import fit
from evenhand.training.fitting.warm_start import load_initial_weights
from evenhand.training.models.building import load_network
from evenhand.training.models.input_choice import choose_input, describe_input
from evenhand.training.models.registry import default_net
from evenhand.training.recipe import Recipe

if TYPE_CHECKING:
    from evenhand.training.export.exporting import ExportResult


def train(
    dataset: Dataset,
    recipe: Recipe,
    *,
    name: str,
    about: str = "",
    device: str = "auto",
    work: Path | None = None,
    int8: bool = True,
) -> "ExportResult":
    """Fit, export and store. A run that is stopped resumes when it is asked for again."""
    _check_export(name)
    dataset = _in_classes_of_start(dataset, recipe)
    folder, prepared = _fit(dataset, recipe, device=device, work=work, name=name)
    result = _export(folder, dataset, prepared, name=name, about=about, int8=int8)
    if work is None:
        shutil.rmtree(folder)
    return result


def fit_only(dataset: Dataset, recipe: Recipe, *, work: Path, device: str = "auto") -> FitRecord:
    """The first step, which needs neither TensorFlow, LiteRT nor BentoML."""
    _fit(_in_classes_of_start(dataset, recipe), recipe, device=device, work=work)
    return FitRecord.open(work)


def export_fitted(
    dataset: Dataset, *, work: Path, name: str, about: str = "", int8: bool = True
) -> "ExportResult":
    """The second step, which needs no GPU."""
    _check_export(name)
    fitted = FitRecord.open(work)
    dataset, spec = adopt_classes(dataset, fitted.classes), fitted.input
    if spec.kind != dataset.kind:
        raise BadInput(f"the network in {work} takes {spec.kind}, not {dataset.kind}")
    inherited = recorded_lineage(work, fitted) if has_digests(work) else lineage_of(fitted.recipe)
    prepared = prepare(dataset, spec, inherited=inherited)
    return _export(work, dataset, prepared, name=name, about=about, int8=int8)


def _fit(
    dataset: Dataset, recipe: Recipe, *, device: str, work: Path | None, name: str = ""
) -> tuple[Path, PreparedSplits]:
    """Without `work`, into a folder of the user's cache that is the same for the same run."""
    chosen = choose_device(device)
    spec = choose_input(dataset, recipe)
    teachers = [load_teacher(one, dataset.classes, spec, chosen) for one in recipe.teachers]
    prepared = prepare(dataset, spec, inherited=lineage_of(recipe))
    items, held_out = prepared.train, _held_out(prepared)
    start, net = recipe.start_from, recipe.net or default_net(spec.kind)
    sources: dict[str, Any] = {
        "teachers": teachers,
        "votes": read_votes(Path(recipe.votes), items) if recipe.votes else None,
        "initial_weights": load_initial_weights(Path(start), items, spec, net) if start else (),
    }
    if work is None:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "evenhand")
        work = cache / f"{name}-{run_digest(items, held_out, recipe, chosen, **sources)[:12]}"
    with _locked(work):
        print(f"Fitting {len(items):,} {describe_input(spec)} on {chosen}.", file=sys.stderr)
        try:
            network, fitted = fit(
                items, held_out, spec, recipe, device=chosen, work=work, **sources
            )
        except KeyboardInterrupt:
            print(f"\nStopped. The same command resumes from {work}.", end="", file=sys.stderr)
            raise
        network.save(work / NETWORK_FILE)
        prepared.save_digests(work)
        fitted.save(work)
    return work, prepared


def _in_classes_of_start(dataset: Dataset, recipe: Recipe) -> Dataset:
    """The weights that a fit starts from fix the order of its classes."""
    if not recipe.start_from:
        return dataset
    return adopt_classes(dataset, FitRecord.open(Path(recipe.start_from)).classes)


def _check_export(name: str) -> None:
    store.check_name(name)
    if not importlib.util.find_spec("tensorflow"):
        raise BadInput("export needs TensorFlow: use --fit-only here, and --fitted where it is")


def _export(
    work: Path, dataset: Dataset, prepared: PreparedSplits, *, name: str, about: str, int8: bool
) -> "ExportResult":
    from evenhand.training.export.exporting import export, provenance

    fitted = FitRecord.open(work)
    fitted.check_items(prepared.train, work)
    splits = {"train": prepared.train, "validation": prepared.validation, "test": prepared.test}
    manifest = Manifest(
        name=name,
        about=about,
        classes=fitted.classes,
        aliases=dict(dataset.aliases),
        input=fitted.input,
        data=provenance(dataset, **splits),
        recipe=fitted.recipe.model_dump(mode="json"),
        device=fitted.device,
        history=fitted.history,
    )
    return export(
        load_network(work),
        manifest,
        held_out=_held_out(prepared),
        samples=prepared.train.arrays if int8 else None,
        trained_on=prepared,
    )


def _held_out(prepared: PreparedSplits) -> Examples:
    return prepared.validation[~prepared.validation.leaked]


@contextmanager
def _locked(work: Path) -> Iterator[None]:
    """Make the folder, and keep any second run out of it."""
    try:
        work.mkdir(parents=True, exist_ok=True)
        lock = (work / "lock").open("w")
    except OSError as error:
        raise BadInput(f"cannot write in {work}: {error.strerror}. Give a --work folder") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BadInput(f"another `train` is at work in {work}") from None
        yield
