"""The ASGI application of one worker: find the route, check access, answer, count."""

import gc
import logging
import time
from typing import NamedTuple

import orjson
from starlette.types import Receive, Scope, Send

from evenhand.core.errors import BadInput, format_fault
from evenhand.core.model_version import ModelVersion
from evenhand.core.schemas.predictions import ModelSummary
from evenhand.core.settings import Settings
from evenhand.monitoring.worker.recorder import Recorder
from evenhand.service.http.access import Access, Need, listens_on_loopback_only
from evenhand.service.http.balance import Balance
from evenhand.service.http.errors import NotFound, WrongMethod
from evenhand.service.http.exchange import (
    Handler,
    Holdings,
    Request,
    Response,
    as_json,
    constant,
    refusal,
)
from evenhand.service.http.traffic import Traffic
from evenhand.service.model.artefact import Artefact
from evenhand.service.routes import table
from evenhand.service.routes.bento_schema import bento_schema
from evenhand.service.routes.monitor import MonitorRoutes
from evenhand.service.routes.openapi import openapi
from evenhand.service.routes.page import page_handlers
from evenhand.service.routes.predictions import Predictions

logger = logging.getLogger("evenhand")

CLOSE = b"connection", b"close"
FAULT = Response(b'{"error":{"code":"internal","message":"see the server\'s log"}}', status=500)


class Entry(NamedTuple):
    handler: Handler
    method: str = "GET"
    need: Need = Need.NOTHING
    label: str = "other"
    """The metrics' `route`. Paths outside the table share one, so that series stay bounded."""


class App:
    """With an `artefact` it classifies; without one it monitors a `model` served elsewhere."""

    def __init__(
        self,
        settings: Settings,
        recorder: Recorder,
        *,
        model: ModelVersion | None,
        artefact: Artefact | None = None,
        balance: Balance | None = None,
    ) -> None:
        self._balance = balance
        self._holdings = Holdings()
        self._access = Access(settings, loopback=listens_on_loopback_only())
        self._traffic = Traffic(*((model.name, model.version) if model else ("", "")))
        kind = artefact.manifest.input.kind if artefact else None
        routes = table.routes(kind, protected=settings.protect_predict)
        self._traffic.start_at_zero(route.path for route in routes if route.method == "POST")

        # A worker takes no connection before its engine has run, so an answer is the whole proof.
        probe = constant(lambda: Response(b"ok\n", b"text/plain"))
        handlers = {"/livez": probe, "/readyz": probe}
        handlers |= MonitorRoutes(recorder, model, self._access, self._traffic).handlers()
        if artefact and model:
            handlers |= Predictions(artefact, model, recorder, self._traffic).handlers()
            summary = ModelSummary(
                name=model.name,
                version=model.version,
                classes=list(model.classes),
                input=artefact.manifest.input.model_dump(),
                protected=settings.protect_predict and not self._access.open,
            )
            handlers["/model"] = constant(lambda: as_json(summary))
        documents = page_handlers() | {
            "/docs.json": constant(lambda: Response(orjson.dumps(openapi(routes)))),
            "/schema.json": constant(lambda: Response(orjson.dumps(bento_schema(routes, kind)))),
        }
        self._entries = {path: Entry(handler) for path, handler in documents.items()} | {
            route.path: Entry(handlers[route.path], route.method, route.need, route.path)
            for route in routes
        }
        # What start-up built lives for ever, and a collection that walks it stalls every request.
        gc.freeze()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.monotonic()
        request = Request(scope, receive, self._holdings)
        label = "other"
        try:
            entry = self._entries.get(scope["path"])
            if entry is None:
                raise NotFound("there is no such route; /docs.json lists them")
            handler, method, need, label = entry
            if scope["method"] != method and (scope["method"], method) != ("HEAD", "GET"):
                raise WrongMethod(scope["path"], method)
            self._access.check(request, need)
            response = await handler(request)
            if self._balance and self._balance.hands_over(started, time.monotonic()):
                response = response._replace(headers=(*response.headers, CLOSE))
        except BadInput as error:
            response = refusal(error)
        except Exception as error:
            logger.error(format_fault(error, label))
            response = FAULT
        finally:
            request.release()
        await response.write(send)
        self._traffic.observe(label, response.status, time.monotonic() - started)
