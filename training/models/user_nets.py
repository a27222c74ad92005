"""Loads a user's own network builder, named as `FILE.py:FUNCTION` or `MODULE:FUNCTION`."""

import importlib
import pkgutil
import runpy
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from evenhand.core.errors import BadInput
from evenhand.training.models.net import Builder


def load_builder(name: str) -> Builder:
    """A module is looked for on Python's path, and then in the working folder."""
    place, _, function = name.rpartition(":")
    try:
        with _working_folder_importable():
            if _is_file(place):
                owner: Any = SimpleNamespace(**runpy.run_path(place))
            else:
                owner = importlib.import_module(place)
    except Exception as error:  # The user's file may raise anything.
        raise BadInput(f"--net {name} cannot be loaded: {type(error).__name__}: {error}") from None
    try:
        build = attrgetter(function)(owner)
    except AttributeError:
        problem = f"--net {name}: {place} has no function {function!r}"
        raise BadInput(problem + _shadowing_hint(place, function)) from None
    if not callable(build):
        raise BadInput(f"--net {name} is not a function of (shape, classes)")

    def build_beside_its_siblings(shape: tuple[int, ...], classes: int) -> Any:
        with _working_folder_importable():  # The function may hold imports of its own.
            return build(shape, classes)

    return build_beside_its_siblings


def file_source(name: str | None) -> bytes:
    """The file of a `FILE.py:FUNCTION`; empty for any other net."""
    file = Path((name or "").rpartition(":")[0])
    return file.read_bytes() if file.is_file() else b""


def module_source(name: str | None) -> bytes:
    """The source of a `MODULE:FUNCTION`; empty for any other net.

    Where the module takes the function from another, as a package may, it is that of both.
    """
    place = (name or "").rpartition(":")[0]
    if not name or not place or _is_file(place):
        return b""
    load_builder(name)
    modules = dict.fromkeys([place, getattr(pkgutil.resolve_name(name), "__module__", place)])
    return b"".join(file.read_bytes() for file in map(_module_file, modules) if file)


@contextmanager
def _working_folder_importable() -> Iterator[None]:
    """Put the working folder last on `sys.path`, and take it off again.

    In front, a user's `random.py` or `keras.py` would shadow the real one. Left at the end, their
    `torch.py` would still be found when a library tries an optional import.
    """
    folder = str(Path.cwd())
    if folder in sys.path:
        yield
        return
    sys.path.append(folder)
    importlib.invalidate_caches()
    try:
        yield
    finally:
        if folder in sys.path:
            sys.path.remove(folder)


def _is_file(place: str) -> bool:
    return Path(place).suffix == ".py"


def _module_file(module: str) -> Path | None:
    file = getattr(sys.modules.get(module), "__file__", None)
    return Path(file) if file and Path(file).is_file() else None


def _shadowing_hint(place: str, function: str) -> str:
    own, found = Path(f"{place}.py"), _module_file(place)
    if place not in sys.modules or not own.is_file() or (found and found.samefile(own)):
        return ""
    return f". That is an installed module: for your own file, give --net {own}:{function}"
