"""Networks from earlier fits that a new one learns from: its teachers, and its first weights."""

from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from evenhand.core.errors import BadInput
from evenhand.service.inputs.kinds import InputSpec
from evenhand.service.model import store
from evenhand.service.model.artefact import Manifest
from evenhand.training.backend import Device
from evenhand.training.data import Examples
from evenhand.training.fitting.fitted import Fitted
from evenhand.training.models.building import layers_within, load_network
from evenhand.training.models.input_choice import described


def teacher(name: str, classes: tuple[str, ...], spec: InputSpec, device: Device) -> Any:
    """From a fitted folder or the store, frozen and in the device's precision."""
    about: Fitted | Manifest
    if Path(name).is_dir() and name != store.BUNDLED:
        folder, about = Path(name), Fitted.open(Path(name))
    else:
        artefact = store.find(name)
        folder, about = artefact.folder, artefact.manifest
    if about.classes != classes:
        raise BadInput(f"the teacher {name} has other classes: {', '.join(about.classes)}")
    if about.input != spec:
        raise BadInput(f"the teacher {name} takes {described(about.input)}, not {described(spec)}")
    with device.in_use():
        network = load_network(folder)
    network.trainable = False
    for layer in list(layers_within(network))[:-1]:
        layer.dtype_policy = device.policy
    return network


def first_weights(folder: Path, train: Examples, spec: InputSpec, net: str) -> list[NDArray[Any]]:
    """Those of a finished fit of the same net to the same items, which has seen none held out."""
    fitted = Fitted.open(folder)
    if fitted.recipe.net != net:
        raise BadInput(
            f"--start-from {folder} was fitted with --net {fitted.recipe.net}, not {net}"
        )
    if fitted.input != spec:
        raise BadInput(
            f"--start-from {folder} takes {described(fitted.input)}, not {described(spec)}"
        )
    fitted.check_items(train, folder)
    weights: list[NDArray[Any]] = load_network(folder).get_weights()
    return weights
