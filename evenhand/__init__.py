"""Evenhand's public Python names: `Client`, `AsyncClient`, `replay` and `plugin.Monitor`."""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evenhand.client import AsyncClient, Client, ClientError, Item
    from evenhand.core.errors import BadInput
    from evenhand.monitoring.replay.entry import replay

__all__ = ["AsyncClient", "BadInput", "Client", "ClientError", "Item", "replay"]

# In a checkout, `service`, `monitoring` and `training` lie beside this folder and are linked into
# it. `bentoml build` copies the folders but not the links, so its bentos need this to find them.
if not Path(__file__).with_name("service").exists():
    __path__.append(str(Path(__file__).parents[1]))


def __getattr__(name: str) -> Any:
    """Loads on first use, so that the command line starts quickly."""
    if name == "plugin":
        return importlib.import_module("evenhand.plugin")
    if name == "BadInput":
        return importlib.import_module("evenhand.core.errors").BadInput
    if name == "replay":
        return importlib.import_module("evenhand.monitoring.replay.entry").replay
    if name in __all__:
        return getattr(importlib.import_module("evenhand.client"), name)
    raise AttributeError(f"module 'evenhand' has no attribute {name!r}")
