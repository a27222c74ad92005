"""Evenhand's public Python names: `Client`, `AsyncClient` and `plugin.Monitor`."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evenhand.client import AsyncClient, Client, ClientError, Item

__all__ = ["AsyncClient", "Client", "ClientError", "Item"]


def __getattr__(name: str) -> Any:
    """Loads on first use, so that the command line starts quickly."""
    if name == "plugin":
        return importlib.import_module("evenhand.plugin")
    if name in __all__:
        return getattr(importlib.import_module("evenhand.client"), name)
    raise AttributeError(f"module 'evenhand' has no attribute {name!r}")
