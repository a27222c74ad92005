"""Loads a Keras model from an untrusted file, without running anything that the file holds."""

import json
import shutil
import tempfile
import warnings
import zipfile
import zlib
from pathlib import Path
from typing import Any

import h5py

from evenhand.core.errors import BadInput
from evenhand.core.suppress_stderr import suppress_stderr
from evenhand.training.backend import keras
from evenhand.training.models.building import layers_within, short_reason

LAYERS_WITH_CODE = {"Lambda", "TFSMLayer", "TorchModuleWrapper", "JaxLayer", "FlaxLayer"}
LAYERS_THAT_READ_FILES = {
    "TextVectorization",
    "StringLookup",
    "IntegerLookup",
    "IndexLookup",
    "FeatureSpace",
}
HOW_TO_SAVE = 'save the whole model with `model.save("model.keras")`'


def load_untrusted(file: Path) -> Any:
    """A `.keras` or `.h5` model, known by its content, and made to compute in float32.

    Its layers are checked before Keras sees them, and Keras's own safe mode checks them again.
    """
    suffix = _inspect(file)
    with (
        tempfile.TemporaryDirectory() as folder,
        suppress_stderr(),
        warnings.catch_warnings(action="ignore"),
    ):
        copy = shutil.copyfile(file, Path(folder, f"model{suffix}"))  # Keras goes by the name.
        try:
            network = keras.saving.load_model(copy, compile=False, safe_mode=True)
        except Exception as error:  # A damaged file fails in any layer's constructor.
            raise BadInput(f"Keras cannot load {file}: {short_reason(error)}") from None
    if not isinstance(network, keras.Model):
        raise BadInput(f"{file} holds no model: {HOW_TO_SAVE}")
    for layer in (network, *layers_within(network)):
        if layer.dtype_policy.name.startswith("mixed"):
            layer.dtype_policy = "float32"
    return network


def _inspect(file: Path) -> str:
    """Refuse a file with unsafe layers, and give the suffix that suits its content."""

    def check(entry: dict[str, Any]) -> dict[str, Any]:
        if (name := str(entry.get("class_name"))) in LAYERS_WITH_CODE:
            raise BadInput(
                f"{file} has a {name} layer, which holds code, and `import` runs none. Use "
                "Keras's own layers in its place; if it scales pixels, drop it and give --scale"
            )
        if name in LAYERS_THAT_READ_FILES:
            raise BadInput(f"{file} has a {name} layer, and `import` takes models of pictures")
        return entry

    if file.is_dir():
        raise BadInput(f"{file} is a folder, and a SavedModel cannot be imported: {HOW_TO_SAVE}")
    try:
        if h5py.is_hdf5(file):
            with h5py.File(file, "r") as hdf5:
                json.loads(hdf5.attrs["model_config"], object_hook=check)
            return ".h5"
        with zipfile.ZipFile(file) as archive, archive.open("config.json") as config:
            json.loads(config.read(2**26), object_hook=check)
        return ".keras"
    except KeyError:
        raise BadInput(
            f"{file} describes no network, so holds weights at most: {HOW_TO_SAVE}"
        ) from None
    except (FileNotFoundError, PermissionError) as error:
        raise BadInput(f"cannot read {file}: {error.strerror}") from None
    except (OSError, ValueError, TypeError, RuntimeError, zipfile.BadZipFile, zlib.error):
        raise BadInput(f"{file} is not a .keras or .h5 model, or is damaged") from None
