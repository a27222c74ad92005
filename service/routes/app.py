"""The ASGI application of one worker: it routes, checks access, answers and records metrics."""

import gc
import time
from typing import NamedTuple

import orjson
from starlette.types import Receive, Scope, Send

from evenhand.core.errors import BadInput, Unavailable
from evenhand.core.logs import request_id
from evenhand.core.model_version import ModelVersion
from evenhand.core.schemas.predictions import ModelSummary
from evenhand.core.settings import Settings
from evenhand.monitoring.worker.recorder import Recorder
from evenhand.service.http.access import AccessControl, Permission
from evenhand.service.http.balancer import ConnectionBalancer
from evenhand.service.http.body_budget import BodyBudget
from evenhand.service.http.decoding import DecodingScheduler
from evenhand.service.http.errors import MethodNotAllowed, NotFound
from evenhand.service.http.messages import (
    Handler,
    Request,
    Response,
    cached_handler,
    error_response,
    json_response,
)
from evenhand.service.http.request_log import RequestIds, RequestLog
from evenhand.service.http.request_metrics import RequestMetrics
from evenhand.service.http.worker_table import WorkerTable
from evenhand.service.model.artefact import Artefact
from evenhand.service.routes import route_table
from evenhand.service.routes.bento_schema import bento_schema
from evenhand.service.routes.monitor import MonitorRoutes
from evenhand.service.routes.openapi import openapi
from evenhand.service.routes.page import page_handlers
from evenhand.service.routes.predictions import PredictionRoutes

CONNECTION_CLOSE = b"connection", b"close"
OK = Response(b"ok\n", b"text/plain")
INTERNAL_ERROR = Response(
    b'{"error":{"code":"internal","message":"see the server\'s log"}}', status=500
)


class Endpoint(NamedTuple):
    """What the app needs to dispatch one path."""

    handler: Handler
    method: str = "GET"
    permission: Permission = Permission.NONE
    label: str = "other"
    """The metrics' `route`. Paths outside the table share one, so that series stay bounded."""


class App:
    """The ASGI application.

    With an `artefact` it classifies. Without one it monitors a `model` that is served elsewhere.
    """

    def __init__(
        self,
        settings: Settings,
        recorder: Recorder,
        table: WorkerTable,
        *,
        model: ModelVersion | None,
        artefact: Artefact | None = None,
        balancer: ConnectionBalancer | None = None,
    ) -> None:
        self._balancer = balancer
        self._table = table
        self._replacement_seconds = 2 * settings.hang_seconds
        self._body_budget = BodyBudget(settings, table)
        self.decoding = DecodingScheduler(settings, table)
        self.log = RequestLog()
        self._access_log = settings.access_log
        self._ids = RequestIds()
        self._access = AccessControl(settings)
        recorder.keep_files()  # the tokens may be new
        self._request_metrics = RequestMetrics(
            *((model.name, model.version) if model else ("", ""))
        )
        kind = artefact.manifest.input.kind if artefact else None
        routes = route_table.routes(kind, protected=settings.protect_predict)
        self._request_metrics.start_at_zero(
            route.path for route in routes if route.method == "POST"
        )

        # A worker accepts no connection until its engine has run, so any answer means it is ready.
        probe = cached_handler(lambda: OK)
        handlers: dict[str, Handler] = {"/livez": self._livez, "/readyz": probe}
        handlers |= MonitorRoutes(
            settings, recorder, model, self._access, self._request_metrics
        ).handlers()
        if artefact and model:
            handlers |= PredictionRoutes(
                settings, artefact, model, recorder, self._request_metrics, self.decoding
            ).handlers()
            summary = ModelSummary(
                name=model.name,
                version=model.version,
                classes=list(model.classes),
                input=artefact.manifest.input.model_dump(),
                protected=settings.protect_predict,
            )
            handlers["/model"] = cached_handler(lambda: json_response(summary))
        root = settings.root_path
        documents = page_handlers() | {
            "/docs.json": cached_handler(
                lambda: Response(orjson.dumps(openapi(routes, root_path=root)))
            ),
            "/schema.json": cached_handler(
                lambda: Response(orjson.dumps(bento_schema(routes, kind)))
            ),
        }
        self._endpoints = {path: Endpoint(handler) for path, handler in documents.items()} | {
            route.path: Endpoint(handlers[route.path], route.method, route.permission, route.path)
            for route in routes
        }
        if root:  # a proxy may pass the root path on, or strip it
            # The page's links are relative, so its address must end in a slash.
            moved = Response(b"", b"text/plain", 308, ((b"location", f"{root}/".encode()),))
            rooted = {root + path: endpoint for path, endpoint in self._endpoints.items()}
            rooted[root] = Endpoint(cached_handler(lambda: moved))
            self._endpoints = rooted | self._endpoints
        # Start-up objects live for ever, and a garbage collection over them stalls every request.
        gc.freeze()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.monotonic()
        request = Request(scope, receive, self._body_budget)
        request_id.set(own_id := self._ids.choose(request.headers.get(b"x-request-id")))
        label = "other"
        try:
            endpoint = self._endpoints.get(scope["path"])
            if endpoint is None:
                raise NotFound("there is no such route; /docs.json lists them")
            handler, method, permission, label = endpoint
            if scope["method"] != method and (scope["method"], method) != ("HEAD", "GET"):
                raise MethodNotAllowed(scope["path"], method)
            self._access.check(request, permission)
            response = await handler(request)
            if self._balancer and self._balancer.count_request(started, time.monotonic()):
                response = response._replace(headers=(*response.headers, CONNECTION_CLOSE))
        except BadInput as error:
            self.log.refused(scope, label, error)
            response = error_response(error)
        except Exception as error:
            self.log.failed(scope, label, error)
            response = INTERNAL_ERROR
        finally:
            request.release()
        if response.status >= 400:
            await request.discard_body()
        await response.write(send, own_id)
        seconds = time.monotonic() - started
        self._request_metrics.observe(label, response.status, seconds)
        if self._access_log:
            self.log.answered(scope, label, response.status, seconds)

    async def _livez(self, _: Request) -> Response:
        """Any worker answers for all, as one that is hung cannot."""
        if missing := self._table.missing(self._replacement_seconds):
            raise Unavailable(
                f"{missing} of {self._table.workers} workers stopped, and could not be replaced",
                code="workers_missing",
            )
        return OK
