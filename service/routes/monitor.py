"""The routes that read and write the ledger and the monitor's state."""

import logging
from collections.abc import AsyncIterator, Iterator

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel, ValidationError

from evenhand.core.errors import BadInput, describe_invalid
from evenhand.core.model_version import ModelVersion
from evenhand.core.schemas.reference import AdoptRequest, Reference, RevertRequest
from evenhand.core.settings import Settings
from evenhand.monitoring.worker.recorder import Recorder
from evenhand.service.http import limits
from evenhand.service.http.access import AccessControl, Permission
from evenhand.service.http.executor import BoundedExecutor
from evenhand.service.http.messages import Handler, Request, Response, json_response
from evenhand.service.http.request_log import peer
from evenhand.service.http.request_metrics import RequestMetrics

logger = logging.getLogger("evenhand")

NO_STORE = ((b"cache-control", b"no-store"),)


class MonitorRoutes:
    """The handlers of feedback, events, status, metrics and the reference."""

    def __init__(
        self,
        settings: Settings,
        recorder: Recorder,
        model: ModelVersion | None,
        access: AccessControl,
        request_metrics: RequestMetrics,
    ) -> None:
        self._table_bytes = settings.table_bytes
        self._recorder = recorder
        self._model = model
        self._access = access
        self._request_metrics = request_metrics
        # Separate pools, so that a scrape never queues behind an upload of labels.
        self._writers = BoundedExecutor("write", threads=2, max_queued=settings.queued_jobs)
        self._readers = BoundedExecutor("read", threads=1, max_queued=settings.queued_jobs)

    def handlers(self) -> dict[str, Handler]:
        return {
            "/feedback": self.feedback,
            "/feedback/export": self.export,
            "/events": self.events,
            "/status": self.status,
            "/metrics": self.metrics,
            "/reference": self.reference,
            "/reference/adopt": self.adopt,
            "/reference/revert": self.revert,
        }

    async def feedback(self, request: Request) -> Response:
        body = await request.read_body(self._table_bytes)
        return json_response(await self._writers.run(self._recorder.feedback, body))

    async def events(self, request: Request) -> Response:
        body = await request.read_body(self._table_bytes)
        return json_response(await self._writers.run(self._recorder.events, self._model, body))

    async def export(self, _: Request) -> Response:
        chunks = await self._writers.run(self._recorder.export_feedback)
        first = await self._writers.run(_next, chunks)  # an error must precede the 200

        async def stream(chunk: bytes | None) -> AsyncIterator[bytes]:
            while chunk is not None:
                yield chunk
                chunk = await self._writers.run(_next, chunks, shed=False)

        return Response(stream(first), b"text/csv; charset=utf-8", headers=NO_STORE)

    async def status(self, _: Request) -> Response:
        return Response(await self._readers.run(self._recorder.status), headers=NO_STORE)

    async def metrics(self, request: Request) -> Response:
        groups = self._access.granted(request) >= Permission.READ
        text = await self._readers.run(
            lambda: self._recorder.metrics(groups=groups) + self._request_metrics.exposition()
        )
        return Response(text, CONTENT_TYPE_PLAIN_0_0_4.encode(), headers=NO_STORE)

    async def reference(self, _: Request) -> Response:
        return json_response(await self._writers.run(self._recorder.reference))

    async def adopt(self, request: Request) -> Response:
        span = await _read_json(request, AdoptRequest)
        reference = await self._writers.run(self._recorder.adopt, span)
        self._log_change(request, reference, action="adopt", force=span.force)
        return json_response(reference)

    async def revert(self, request: Request) -> Response:
        which = await _read_json(request, RevertRequest)
        reference = await self._writers.run(self._recorder.revert, which)
        self._log_change(request, reference, action="revert")
        return json_response(reference)

    def _log_change(self, request: Request, reference: Reference, **fields: object) -> None:
        fields |= reference.model_dump(
            include={"model", "version", "source", "rows", "since", "until"}, exclude_none=True
        )
        fields |= {"token": self._access.identify(request)[0], "peer": peer(request.scope)}
        logger.info("The reference was changed", extra={"fields": fields})


async def _read_json[Body: BaseModel](request: Request, schema: type[Body]) -> Body:
    try:
        return schema.model_validate_json(await request.read_body(limits.MAX_FIELD_BYTES) or b"{}")
    except ValidationError as error:
        raise BadInput(describe_invalid(error)) from None


def _next(chunks: Iterator[bytes]) -> bytes | None:
    return next(chunks, None)
