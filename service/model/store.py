"""Finds and saves models by name: the bundled one, and those in BentoML's local model store."""

import re
import shutil
from pathlib import Path

from evenhand.core.errors import BadInput
from evenhand.service.model.artefact import Artefact

BUNDLED = "faces"
BUNDLED_FOLDER = Path(__file__).with_name(BUNDLED)

_NAME = re.compile(r"[a-z0-9]([-._a-z0-9]{0,61}[a-z0-9])?")


def find(model: str) -> Artefact:
    """`faces` is the bundled model; `NAME:VERSION`, `NAME:latest` and `NAME` are in the store.

    The bundled model also answers to its own `faces:VERSION`. Nothing is ever downloaded.
    """
    name, _, version = model.lower().partition(":")
    if name == BUNDLED:
        bundled = Artefact.open(BUNDLED_FOLDER)
        if version in ("", bundled.manifest.version):
            return bundled

    import bentoml

    from evenhand.service.bentoml_internals import disable_usage_tracking

    disable_usage_tracking()
    try:
        stored = bentoml.models.get(f"{name}:{version or 'latest'}")
    except (bentoml.exceptions.BentoMLException, ValueError):
        stored = None
    # BentoML matches a version by its first letters, and would answer `v1` with `v10`.
    if stored is None or version not in ("", "latest", stored.tag.version):
        raise BadInput(
            f"there is no model {model!r}: give `{BUNDLED}` or a tag from `bentoml models list`"
        )
    return Artefact.open(Path(stored.path))


def check_name(name: str) -> None:
    """Refuse a name that the store would, before any work is spent on its model."""
    if name == BUNDLED:
        raise BadInput(f"`{BUNDLED}` always means the bundled model: choose another name")
    if not _NAME.fullmatch(name):
        raise BadInput(
            f"{name!r} cannot name a model: use up to 63 lower-case letters and digits, "
            "with `-`, `_` or `.` between them"
        )


def save(folder: Path, name: str) -> str:
    """Copy an artefact into the store as a new version of `name`, and give its tag."""
    check_name(name)
    manifest = Artefact.open(folder).manifest

    import bentoml

    from evenhand.service.bentoml_internals import disable_usage_tracking

    disable_usage_tracking()
    metadata = {"input": manifest.input.kind, "precision": manifest.precision}
    with bentoml.models.create(name, metadata=metadata) as stored:
        shutil.copytree(folder, stored.path, dirs_exist_ok=True)
        named = manifest.model_copy(update={"name": name, "version": stored.tag.version})
        named.save(Path(stored.path))
    return named.tag
