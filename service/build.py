"""A bento of one exact model version, from wherever the package is installed."""

import shutil
import tempfile
from pathlib import Path

import bentoml

from service import store
from service.artefact import Artefact

ROOT = Path(__file__).parents[1]
PACKAGES = ("evenhand", "service", "monitoring")


def build_bento(artefact: Artefact) -> str:
    """Build into BentoML's store, and give the bento's tag."""
    manifest = artefact.manifest
    left_out = ["__pycache__"] + ["models"] * (manifest.name != store.BUNDLED)
    with tempfile.TemporaryDirectory() as context:
        for package in PACKAGES:
            ignore = shutil.ignore_patterns(*left_out)
            shutil.copytree(ROOT / package, Path(context, package), ignore=ignore)
        bento = bentoml.build(
            "service.bento:Classifier",
            name=manifest.name,
            labels={"model": manifest.name, "model_version": manifest.version},
            build_ctx=context,
            args={"model": manifest.tag},
        )
    return str(bento.tag)
