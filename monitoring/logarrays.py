"""A log as named arrays, which `np.savez` stores exactly and without pickling."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitoring.log import Column, Log

OPTIONAL = ("scores", "label", "subject", "time", "usable")


def to_arrays(log: Log, *, prefix: str = "") -> dict[str, NDArray[Any]]:
    names = {"classes": log.classes, "groups": {name: c.values for name, c in log.groups.items()}}
    arrays = {
        "names": np.array(json.dumps(names).encode()),
        "predicted": log.predicted,
        **{f"group{index}": column.codes for index, column in enumerate(log.groups.values())},
        **{name: array for name in OPTIONAL if (array := getattr(log, name)) is not None},
    }
    return {prefix + name: array for name, array in arrays.items()}


def from_arrays(arrays: Mapping[str, NDArray[Any]]) -> Log:
    names = json.loads(arrays["names"].item())
    return Log(
        classes=tuple(names["classes"]),
        predicted=arrays["predicted"],
        groups={
            attribute: Column(arrays[f"group{index}"], tuple(values))
            for index, (attribute, values) in enumerate(names["groups"].items())
        },
        **{name: arrays[name] for name in OPTIONAL if name in arrays},
    )


def section(arrays: Mapping[str, NDArray[Any]], prefix: str) -> dict[str, NDArray[Any]]:
    """The arrays whose names start with `prefix`, without it."""
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}
