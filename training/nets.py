"""The networks that `--net` names. Each takes a decoded array as it is, and gives logits."""

import pkgutil
import runpy
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from monitoring.errors import BadInput
from training.recipe import Recipe, Schedule

Augment = Callable[[Any, Recipe, Any], Any]
"""From a float32 batch, the recipe and a `keras.random.SeedGenerator` to a varied batch."""

NETS = {
    "image": {
        "fast": "training.image_nets:FAST",
        "fine": "training.image_nets:FINE",
        "large": "training.image_nets:LARGE",
        "fc": "training.image_nets:FC",
        "cnn1": "training.image_nets:CNN1",
        "cnn3": "training.image_nets:CNN3",
        "cnn6": "training.image_nets:CNN6",
        "stereotype": "training.image_nets:STEREOTYPE",
        "asl": "training.image_nets:ASL",
    },
    "speech": {"speech": "training.speech:NET"},
    "text": {"text": "training.text:NET"},
}
"""By kind of input. The first of each is its default."""


@dataclass(frozen=True, slots=True)
class Net:
    build: Callable[[tuple[int, ...], int], Any]
    """From the input's shape and the number of classes to a `keras.Model`."""
    augment: Augment | None = None
    schedule: Schedule = field(default_factory=Schedule)
    size: int | None = None
    """The side of the pictures that it was designed for; `None` follows the data."""
    colour: bool | None = None


def default_net(kind: str) -> str:
    return next(iter(NETS[kind]))


def find_net(name: str | None, kind: str) -> Net:
    """A net of the registry, or a user's builder as `FILE.py:FUNCTION` or `MODULE:FUNCTION`."""
    name = name or default_net(kind)
    if ":" in name:
        usual = find_net(None, kind)
        return Net(_builder(name), augment=usual.augment, schedule=usual.schedule)
    if name not in NETS[kind]:
        raise BadInput(
            f"--net {name} is no net for {kind} data: choose {', '.join(NETS[kind])}, "
            "or name your own builder as FILE.py:FUNCTION"
        )
    net: Net = pkgutil.resolve_name(NETS[kind][name])
    return net


def _builder(name: str) -> Callable[[tuple[int, ...], int], Any]:
    place, _, function = name.rpartition(":")
    try:
        in_file = Path(place).suffix == ".py"
        build = runpy.run_path(place)[function] if in_file else pkgutil.resolve_name(name)
    except (KeyError, AttributeError):
        raise BadInput(f"--net {name}: {place} has no function {function!r}") from None
    except Exception as error:  # The user's file may raise anything.
        raise BadInput(f"--net {name} cannot be loaded: {type(error).__name__}: {error}") from None
    if not callable(build):
        raise BadInput(f"--net {name} is not a function of (shape, classes)")
    builder: Callable[[tuple[int, ...], int], Any] = build
    return builder
