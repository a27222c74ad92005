"""The routes that classify: `/predict`, `/predict/batch` and `/predict/faces`."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import orjson

from evenhand.core.errors import BadInput, Unavailable
from evenhand.core.model_version import ModelVersion
from evenhand.core.settings import Settings
from evenhand.monitoring.worker.context import InputContext
from evenhand.monitoring.worker.recorder import Recorder
from evenhand.service.http.context import NO_CONTEXT, from_headers, wants_record
from evenhand.service.http.decoding import DecodingScheduler
from evenhand.service.http.errors import BatchFull, CallerGone
from evenhand.service.http.messages import Handler, Request, Response, error_body
from evenhand.service.http.request_metrics import RequestMetrics
from evenhand.service.http.uploads import RawInput, UploadParser
from evenhand.service.inputs.decoders import decoder_for
from evenhand.service.inputs.kinds import ImageInput
from evenhand.service.model.artefact import Artefact
from evenhand.service.model.engine import Engine
from evenhand.service.routes.batcher import DecodedInput, DynamicBatcher, PredictionJson

MAX_INLINE_BODY_BYTES = 1 << 20
"""Parsing this much takes about a millisecond, so it stays on the event loop."""


class PredictionRoutes:
    """The handlers that parse an upload, decode its inputs and hand them to the batcher."""

    def __init__(
        self,
        settings: Settings,
        artefact: Artefact,
        model: ModelVersion,
        recorder: Recorder,
        request_metrics: RequestMetrics,
        decoding: DecodingScheduler,
    ) -> None:
        self._upload_bytes = int(settings.upload_bytes)
        self._spec = spec = artefact.manifest.input
        self._decoder = decoder_for(spec)
        self._model = model
        self._recorder = recorder
        self._parser = UploadParser(text=spec.kind == "text")
        self._decoding = decoding
        self._batcher = DynamicBatcher(
            Engine(artefact),
            model,
            recorder,
            warm_up_input=np.zeros(spec.shape, spec.dtype),
            on_unrecorded=request_metrics.unrecorded.inc,
        )

    def handlers(self) -> dict[str, Handler]:
        return {
            "/predict": self.predict,
            "/predict/batch": self.batch,
            "/predict/faces": self.faces,
        }

    async def predict(self, request: Request) -> Response:
        upload = await self._read(request, self._parser.parse_one)
        if self._decoder.is_quick(upload.data):
            decoded = self._decode(upload)
        else:
            decoded = await self._decode_off_loop(request, upload)
        if isinstance(decoded, BadInput):
            self._count_refusal(upload.context)
            raise decoded
        (answer,) = await self._batcher.submit((decoded,), request.is_abandoned)
        return Response(orjson.dumps(answer))

    async def batch(self, request: Request) -> Response:
        """Submits one engine batch at a time, so that other requests are answered in between."""
        uploads = await self._read(request, self._parser.parse_batch)
        answers: list[PredictionJson] = []
        for start in range(0, len(uploads), step := self._batcher.batch_size):
            items: list[DecodedInput | BadInput] = []
            for upload in uploads[start : start + step]:
                if isinstance(upload, BadInput):
                    items.append(upload)
                    self._count_refusal(InputContext(record=wants_record(request.headers)))
                    continue
                if self._decoder.is_quick(upload.data):
                    item = self._decode(upload)
                else:
                    item = await self._decode_off_loop(request, upload, shed=not answers)
                items.append(item)
                if isinstance(item, BadInput) and not isinstance(item, Unavailable | BatchFull):
                    self._count_refusal(upload.context)
            inputs = [item for item in items if isinstance(item, DecodedInput)]
            made = iter(await self._batcher.submit(inputs, request.is_abandoned) if inputs else ())
            answers += [next(made) if isinstance(i, DecodedInput) else error_body(i) for i in items]
        return Response(orjson.dumps({"predictions": answers}))

    async def faces(self, request: Request) -> Response:
        upload = await self._read(request, self._parser.parse_one)
        spec, context = self._spec, upload.context
        assert isinstance(spec, ImageInput), "the table has this route for image models alone"
        from evenhand.service.inputs.faces import find_faces

        try:
            faces = await self._decoding.run(request, partial(find_faces, upload.data, spec))
        except Unavailable, CallerGone:
            raise
        except BadInput:
            self._count_refusal(context)
            raise
        if not faces:
            self._count_refusal(context)
            return Response(b'{"faces":[]}')
        # The input id names the photo, and so its main face, as it does at /predict.
        contexts = [context] + [context._replace(input_id=None)] * (len(faces) - 1)
        inputs = [
            DecodedInput(face.decoded, each) for face, each in zip(faces, contexts, strict=True)
        ]
        answers = await self._batcher.submit(inputs, request.is_abandoned)
        for answer, face in zip(answers, faces, strict=True):
            answer["box"] = face.box._asdict()
        return Response(orjson.dumps({"faces": answers}))

    async def _read[Parsed](
        self,
        request: Request,
        parse: Callable[[bytes, Mapping[bytes, bytes], InputContext], Parsed],
    ) -> Parsed:
        context = NO_CONTEXT
        try:
            context = from_headers(request.headers)
            body = await request.read_body(self._upload_bytes)
            self._batcher.check_capacity()
            if len(body) <= MAX_INLINE_BODY_BYTES or self._parser.is_bare(body, request.headers):
                return parse(body, request.headers, context)
            return await self._decoding.run(request, partial(parse, body, request.headers, context))
        except Unavailable, CallerGone:
            raise
        except BadInput:
            self._count_refusal(context)
            raise

    def _decode(self, upload: RawInput) -> DecodedInput | BadInput:
        try:
            return DecodedInput(self._decoder.decode(upload.data), upload.context)
        except BadInput as error:
            return error

    async def _decode_off_loop(
        self, request: Request, upload: RawInput, *, shed: bool = True
    ) -> DecodedInput | BadInput:
        job = partial(self._decoder.decode, upload.data)
        try:
            return DecodedInput(await self._decoding.run(request, job, shed=shed), upload.context)
        except BadInput as error:
            if isinstance(error, CallerGone) or (shed and isinstance(error, Unavailable)):
                raise
            return error

    def _count_refusal(self, context: InputContext) -> None:
        if context.record:
            self._recorder.refuse(self._model, (context._replace(usable=False),))
        else:
            self._recorder.skip(self._model, 1)
