"""`/predict`, `/predict/batch` and `/predict/faces`."""

from collections.abc import Callable, Mapping
from typing import TypeVar

import numpy as np
import orjson

from evenhand.core.errors import BadInput
from evenhand.core.model_version import ModelVersion
from evenhand.monitoring.worker.context import InputContext
from evenhand.monitoring.worker.recorder import Recorder
from evenhand.service.http import context, limits
from evenhand.service.http.errors import Overloaded
from evenhand.service.http.exchange import Handler, Request, Response, error_body
from evenhand.service.http.pool import Pool
from evenhand.service.http.traffic import Traffic
from evenhand.service.http.uploads import Upload, Uploads
from evenhand.service.inputs.decoders import decoder_for
from evenhand.service.inputs.kinds import ImageInput
from evenhand.service.model.artefact import Artefact
from evenhand.service.model.engine import Engine
from evenhand.service.routes.predictor import Answer, Input, Predictor

SMALL_BODY = 1 << 20
"""Parsing this much takes about a millisecond, so it stays on the event loop."""

Parsed = TypeVar("Parsed")


class Predictions:
    def __init__(
        self, artefact: Artefact, model: ModelVersion, recorder: Recorder, traffic: Traffic
    ) -> None:
        self._spec = spec = artefact.manifest.input
        self._decoder = decoder_for(spec)
        self._model = model
        self._recorder = recorder
        self._uploads = Uploads(text=spec.kind == "text")
        self._decoding = Pool("decode", threads=2)
        self._predictor = Predictor(
            Engine(artefact),
            model,
            recorder,
            blank=np.zeros(spec.shape, spec.dtype),
            on_unrecorded=traffic.unrecorded.inc,
        )

    def handlers(self) -> dict[str, Handler]:
        return {
            "/predict": self.predict,
            "/predict/batch": self.batch,
            "/predict/faces": self.faces,
        }

    async def predict(self, request: Request) -> Response:
        upload = await self._read(request, self._uploads.one)
        if self._decoder.is_quick(upload.data):
            decoded = self._decode(upload)
        else:
            decoded = await self._decoding.run(self._decode, upload)
        if isinstance(decoded, BadInput):
            self._refuse(upload.context)
            raise decoded
        (answer,) = await self._predictor.submit((decoded,))
        return Response(orjson.dumps(answer))

    async def batch(self, request: Request) -> Response:
        """A turn's worth at a time, so that other requests are answered in between."""
        uploads = await self._read(request, self._uploads.several)
        answers: list[Answer] = []
        for start in range(0, len(uploads), step := self._predictor.per_turn):
            items: list[Input | BadInput] = []
            for upload in uploads[start : start + step]:
                if isinstance(upload, BadInput):
                    items.append(upload)
                    self._refuse(context.NO_CONTEXT)
                    continue
                if self._decoder.is_quick(upload.data):
                    item = self._decode(upload)
                else:
                    first = not (answers or items)
                    item = await self._decoding.run(self._decode, upload, shed=first)
                items.append(item)
                if isinstance(item, BadInput):
                    self._refuse(upload.context)
            inputs = [item for item in items if isinstance(item, Input)]
            made = iter(await self._predictor.submit(inputs) if inputs else ())
            answers += [next(made) if isinstance(i, Input) else error_body(i) for i in items]
        return Response(orjson.dumps({"predictions": answers}))

    async def faces(self, request: Request) -> Response:
        upload = await self._read(request, self._uploads.one)
        spec, about = self._spec, upload.context
        assert isinstance(spec, ImageInput), "the table has this route for image models alone"
        from evenhand.service.inputs.faces import find_faces

        try:
            faces = await self._decoding.run(find_faces, upload.data, spec)
        except Overloaded:
            raise
        except BadInput:
            self._refuse(about)
            raise
        if not faces:
            self._refuse(about)
            return Response(b'{"faces":[]}')
        # The key names the photo, and so its main face, as it does at /predict.
        contexts = [about] + [about._replace(input_id=None)] * (len(faces) - 1)
        inputs = [Input(face.decoded, each) for face, each in zip(faces, contexts, strict=True)]
        answers = await self._predictor.submit(inputs)
        for answer, face in zip(answers, faces, strict=True):
            answer["box"] = face.box._asdict()
        return Response(orjson.dumps({"faces": answers}))

    async def _read(
        self,
        request: Request,
        parse: Callable[[bytes, Mapping[bytes, bytes], InputContext], Parsed],
    ) -> Parsed:
        about = context.NO_CONTEXT
        try:
            about = context.from_headers(request.headers)
            body = await request.body(limits.UPLOAD_BYTES)
            self._predictor.admit()
            if len(body) <= SMALL_BODY:
                return parse(body, request.headers, about)
            return await self._decoding.run(parse, body, request.headers, about)
        except Overloaded:
            raise
        except BadInput:
            self._refuse(about)
            raise

    def _decode(self, upload: Upload) -> Input | BadInput:
        try:
            return Input(self._decoder.decode(upload.data), upload.context)
        except BadInput as error:
            return error

    def _refuse(self, about: InputContext) -> None:
        self._recorder.refuse(self._model, (about._replace(usable=False),))
