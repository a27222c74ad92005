"""What `--start-from` does: a fit starts from the weights of an earlier one."""

from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from evenhand.core.errors import BadInput
from evenhand.service.inputs.kinds import InputSpec
from evenhand.training.data import Examples
from evenhand.training.fitting.fit_record import FitRecord
from evenhand.training.models.building import load_network
from evenhand.training.models.input_choice import describe_input


def load_initial_weights(
    folder: Path, train: Examples, spec: InputSpec, net: str
) -> list[NDArray[Any]]:
    """The weights of a finished fit.

    It must be of the same net and the same training items, by name. What it has seen by
    content, or through its own teachers, is found by `lineage_of`.
    """
    fitted = FitRecord.open(folder)
    if fitted.recipe.net != net:
        raise BadInput(
            f"--start-from {folder} was fitted with --net {fitted.recipe.net}, not {net}"
        )
    if fitted.input != spec:
        raise BadInput(
            f"--start-from {folder} takes {describe_input(fitted.input)}, "
            f"not {describe_input(spec)}"
        )
    fitted.check_items(train, folder)
    weights: list[NDArray[Any]] = load_network(folder).get_weights()
    return weights
