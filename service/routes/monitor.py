"""The routes in front of the ledger and the monitor."""

from collections.abc import AsyncIterator, Iterator
from typing import TypeVar

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel, ValidationError

from evenhand.core.errors import BadInput, describe_invalid
from evenhand.core.model_version import ModelVersion
from evenhand.core.schemas.reference import AdoptRequest, RevertRequest
from evenhand.monitoring.worker.recorder import Recorder
from evenhand.service.http import limits
from evenhand.service.http.access import Access, Need
from evenhand.service.http.exchange import Handler, Request, Response, as_json
from evenhand.service.http.pool import Pool
from evenhand.service.http.traffic import Traffic

PRIVATE = ((b"cache-control", b"no-store"),)

Body = TypeVar("Body", bound=BaseModel)


class MonitorRoutes:
    def __init__(
        self, recorder: Recorder, model: ModelVersion | None, access: Access, traffic: Traffic
    ) -> None:
        self._recorder = recorder
        self._model = model
        self._access = access
        self._traffic = traffic
        # Apart, so that a scrape never queues behind an upload of labels.
        self._writers = Pool("write", threads=2)
        self._readers = Pool("read", threads=1)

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
        body = await request.body(limits.TABLE_BYTES)
        return as_json(await self._writers.run(self._recorder.feedback, body))

    async def events(self, request: Request) -> Response:
        body = await request.body(limits.TABLE_BYTES)
        return as_json(await self._writers.run(self._recorder.events, self._model, body))

    async def export(self, _: Request) -> Response:
        chunks = await self._writers.run(self._recorder.export_feedback)
        first = await self._writers.run(_next, chunks)  # a refusal must come before the status

        async def stream(chunk: bytes | None) -> AsyncIterator[bytes]:
            while chunk is not None:
                yield chunk
                chunk = await self._writers.run(_next, chunks, shed=False)

        return Response(stream(first), b"text/csv; charset=utf-8", headers=PRIVATE)

    async def status(self, _: Request) -> Response:
        return Response(await self._readers.run(self._recorder.status), headers=PRIVATE)

    async def metrics(self, request: Request) -> Response:
        groups = self._access.granted(request) >= Need.READ
        text = await self._readers.run(
            lambda: self._recorder.metrics(groups=groups) + self._traffic.exposition()
        )
        return Response(text, CONTENT_TYPE_PLAIN_0_0_4.encode(), headers=PRIVATE)

    async def reference(self, _: Request) -> Response:
        return as_json(await self._writers.run(self._recorder.reference))

    async def adopt(self, request: Request) -> Response:
        span = await _body(request, AdoptRequest)
        return as_json(await self._writers.run(self._recorder.adopt, span))

    async def revert(self, request: Request) -> Response:
        which = await _body(request, RevertRequest)
        return as_json(await self._writers.run(self._recorder.revert, which))


async def _body[Body: BaseModel](request: Request, schema: type[Body]) -> Body:
    try:
        return schema.model_validate_json(await request.body(limits.FIELD_BYTES) or b"{}")
    except ValidationError as error:
        raise BadInput(describe_invalid(error)) from None


def _next(chunks: Iterator[bytes]) -> bytes | None:
    return next(chunks, None)
