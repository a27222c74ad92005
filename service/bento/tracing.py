"""Spans for predictions, by BentoML's tracing settings."""

from starlette.types import ASGIApp, Receive, Scope, Send

from evenhand.core.errors import BadInput
from evenhand.service.bentoml_internals import Tracing, traced

ROUTES = "/predict", "/predict/batch", "/predict/faces"


def trace_predictions(app: ASGIApp, root_path: str) -> Tracing | None:
    """None if tracing is off, so that requests then pass through nothing more."""
    try:
        tracing = traced(app)
    except ImportError as error:
        raise BadInput(
            f"tracing is on, but its exporter is not installed ({error.msg}). For OTLP over HTTP,"
            ' install Evenhand with its tracing extra (in a checkout: pip install ".[tracing]")'
        ) from None
    if tracing is None:
        return None
    paths = {root + route for root in ("", root_path) for route in ROUTES}

    async def application(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] in paths:
            # A span would hold the query, which no route reads and a caller may have put a key in.
            await tracing.app({**scope, "query_string": b""}, receive, send)
        else:
            await app(scope, receive, send)

    return tracing._replace(app=application)
