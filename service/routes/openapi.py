"""The OpenAPI document, made from the routes that are really served."""

from collections.abc import Iterable
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import JsonSchemaMode

from evenhand.core.schemas.failures import Failure
from evenhand.service.routes.route_table import JSON, Content, Route

API_VERSION = "1"
FAILURES = {
    "4XX": "The caller's mistake, which `error.message` names.",
    "503": "Overloaded, or the ledger is out of reach. Try again after `Retry-After` seconds.",
}


def openapi(routes: Iterable[Route], *, root_path: str = "") -> dict[str, Any]:
    schemas: dict[str, Any] = {}

    def content(kinds: Content, mode: JsonSchemaMode) -> dict[str, Any]:
        described = {}
        for media_type, schema in kinds.items():
            if not isinstance(schema, dict):
                found, shared = TypeAdapter.json_schemas(
                    [(None, mode, TypeAdapter(schema))],
                    ref_template="#/components/schemas/{model}",
                )
                schemas.update(shared.get("$defs", {}))
                schema = found[None, mode]
            described[media_type] = {"schema": schema}
        return described

    failure = content({JSON: Failure}, "serialization")
    paths: dict[str, Any] = {}
    for route in routes:
        operation: dict[str, Any] = {
            "operationId": route.name,
            "summary": route.summary,
            "parameters": [
                {"name": name, "in": "header", "description": text, "schema": {"type": "string"}}
                for name, text in route.headers.items()
            ],
            "responses": {
                "200": {"description": "Done.", "content": content(route.returns, "serialization")},
                **{
                    code: {"description": why, "content": failure} for code, why in FAILURES.items()
                },
            },
        }
        if route.accepts:
            body = content(route.accepts, "validation")
            operation["requestBody"] = {"required": True, "content": body}
        if route.permission:
            operation["security"] = [{"token": []}]
        paths[route.path] = {route.method.lower(): operation}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Evenhand", "version": API_VERSION},
        "servers": [{"url": root_path or "/"}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
