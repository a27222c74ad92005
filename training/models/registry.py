"""The networks that `--net` names. Each takes a decoded array as it is, and gives logits."""

import pkgutil
import runpy
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evenhand.core.errors import BadInput
from evenhand.training.recipe import Recipe, Schedule

Augment = Callable[[Any, Recipe, Any], Any]
"""From a float32 batch, the recipe and a `keras.random.SeedGenerator` to a varied batch."""

NETS = {
    "image": {
        "fast": "evenhand.training.models.image:FAST",
        "fine": "evenhand.training.models.image:FINE",
        "large": "evenhand.training.models.image:LARGE",
        "fc": "evenhand.training.models.image:FC",
        "cnn1": "evenhand.training.models.image:CNN1",
        "cnn3": "evenhand.training.models.image:CNN3",
        "cnn6": "evenhand.training.models.image:CNN6",
        "stereotype": "evenhand.training.models.image:STEREOTYPE",
        "asl": "evenhand.training.models.image:ASL",
    },
    "speech": {"speech": "evenhand.training.models.speech:NET"},
    "text": {"text": "evenhand.training.models.text:NET"},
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
