"""The document at `/schema.json`, from which `bentoml.SyncHTTPClient` makes its methods."""

from collections.abc import Iterable
from typing import Any

from evenhand.service.routes.route_table import FORM, Route

FILE = {"type": "file", "format": "binary"}


def bento_schema(routes: Iterable[Route], kind: str | None) -> dict[str, Any]:
    posts = [route for route in routes if route.method == "POST"]
    return {
        "name": "evenhand",
        "type": "service",
        "routes": [
            {
                "name": route.name,
                "route": route.path,
                "doc": route.summary,
                "batchable": False,
                "is_task": False,
                "input": _input(route, text=kind == "text"),
                "output": {"type": "object"},
            }
            for route in posts
        ],
        "paths": {route.path: {"mounted": False} for route in posts},
    }


def _input(route: Route, *, text: bool) -> dict[str, Any]:
    """The client passes arguments in the order of the properties, so the input comes first."""
    if FORM not in route.accepts:
        return {"root_input": True}
    properties: dict[str, Any] = dict(route.accepts[FORM]["properties"])
    several = properties.pop("file")["type"] == "array"
    if text:
        first: dict[str, Any] = {"items" if several else "text": {}}
    else:
        first = {"file": {"type": "array", "items": FILE} if several else FILE}
    return {
        "type": "object",
        "properties": first | {name: {} for name in properties},
        "required": list(first),
    }
