"""Builds a bento of one exact model version, from wherever the package is installed."""

import shutil
import tempfile
from pathlib import Path

import bentoml

from evenhand.core.installation import PACKAGE
from evenhand.service.bentoml_internals import disable_usage_tracking
from evenhand.service.model import store
from evenhand.service.model.artefact import Artefact


def build_bento(artefact: Artefact) -> str:
    """Build into BentoML's store, and give the bento's tag."""
    disable_usage_tracking()
    manifest = artefact.manifest
    left_out = ["__pycache__", "training"] + [store.BUNDLED] * (manifest.name != store.BUNDLED)
    with tempfile.TemporaryDirectory() as context:
        ignore = shutil.ignore_patterns(*left_out)
        shutil.copytree(PACKAGE, Path(context, PACKAGE.name), ignore=ignore)
        bento = bentoml.build(
            "evenhand.service.bento.definition:Classifier",
            name=manifest.name,
            labels={"model": manifest.name, "model_version": manifest.version},
            build_ctx=context,
            args={"model": manifest.tag},
        )
    return str(bento.tag)
