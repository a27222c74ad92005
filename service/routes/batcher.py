"""Dynamic batching: turns decoded inputs into recorded answers, and never waits to fill a batch.

Whatever arrived during one pass of the event loop is scored together and written to the ledger in
one commit. An idle server therefore answers at once, and a busy one batches by itself.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evenhand.core.model_version import ModelVersion
from evenhand.monitoring.worker.context import InputContext
from evenhand.monitoring.worker.recorder import Recorder
from evenhand.service.http import limits
from evenhand.service.http.errors import CallerGone, Overloaded
from evenhand.service.inputs.decoded import Decoded
from evenhand.service.model.engine import Engine

type PredictionJson = dict[str, Any]
"""A `schemas.Prediction`. Building the pydantic model for each would cost more than the JSON."""

MAX_BATCH_SECONDS = 0.005
"""How long the engine may hold the event loop before it returns to the sockets."""
MAX_BATCH_SIZE = 64


class DecodedInput(NamedTuple):
    """One input that is ready for the engine, with its context."""

    decoded: Decoded
    context: InputContext


class _QueuedRequest(NamedTuple):
    """One request's inputs, and the future that receives their answers."""

    inputs: Sequence[DecodedInput]
    is_abandoned: Callable[[], bool]
    answers: asyncio.Future[list[PredictionJson]]


class DynamicBatcher:
    """Queues decoded inputs, then scores and records them in batches on the event loop."""

    def __init__(
        self,
        engine: Engine,
        model: ModelVersion,
        recorder: Recorder,
        *,
        warm_up_input: NDArray[Any],
        on_unrecorded: Callable[[int], None],
    ) -> None:
        self._engine = engine
        self._model = model
        self._tag = f"{model.name}:{model.version}"
        self._recorder = recorder
        self._on_unrecorded = on_unrecorded
        self._queue: deque[_QueuedRequest] = deque()
        self._queued = 0
        engine.scores([warm_up_input])
        started = time.thread_time()
        engine.scores([warm_up_input])
        self._seconds_each = max(time.thread_time() - started, 1e-6)
        self.batch_size = max(1, min(MAX_BATCH_SIZE, int(MAX_BATCH_SECONDS / self._seconds_each)))

    def check_capacity(self) -> None:
        """Refuse new work while the queue is too long to be answered promptly."""
        queued = self._queued
        if (
            queued >= limits.MAX_QUEUED_INPUTS
            or queued * self._seconds_each > limits.MAX_QUEUED_SECONDS
        ):
            raise Overloaded

    def submit(
        self, inputs: Sequence[DecodedInput], is_abandoned: Callable[[], bool]
    ) -> asyncio.Future[list[PredictionJson]]:
        """If the request is abandoned when its turn comes, it is neither scored nor recorded."""
        loop = asyncio.get_running_loop()
        if not self._queue:
            loop.call_soon(self._run_batch)
        request = _QueuedRequest(inputs, is_abandoned, loop.create_future())
        self._queue.append(request)
        self._queued += len(inputs)
        return request.answers

    def _run_batch(self) -> None:
        requests: list[_QueuedRequest] = []
        inputs: list[DecodedInput] = []
        while self._queue and len(inputs) < self.batch_size:
            request = self._queue.popleft()
            self._queued -= len(request.inputs)
            if not request.is_abandoned():
                requests.append(request)
                inputs += request.inputs
            elif not request.answers.cancelled():
                request.answers.set_exception(CallerGone())
        if self._queue:
            asyncio.get_running_loop().call_soon(self._run_batch)
        if not requests:
            return
        try:
            answers = self._answer(inputs)
        except Exception as error:  # nothing else would ever wake these requests
            for request in requests:
                if not request.answers.cancelled():
                    request.answers.set_exception(error)
            return
        start = 0
        for request in requests:
            end = start + len(request.inputs)
            if not request.answers.cancelled():
                request.answers.set_result(answers[start:end])
            start = end

    def _answer(self, inputs: Sequence[DecodedInput]) -> list[PredictionJson]:
        scores, predicted = self._engine.predict([decoded.array for decoded, _ in inputs])
        contexts = [_with_measurements(context, decoded) for decoded, context in inputs]
        receipts = self._record(contexts, scores, predicted)
        classes = self._model.classes
        rows = scores.astype(np.float64).round(6).tolist()
        return [
            {
                "id": id_,
                "label": classes[best],
                "confidence": row[best],
                "scores": dict(zip(classes, row, strict=True)),
                "model": self._tag,
                "usable": context.usable,
                "recorded": recorded,
            }
            for (id_, recorded), best, row, context in zip(
                receipts, predicted.tolist(), rows, contexts, strict=True
            )
        ]

    def _record(
        self,
        contexts: list[InputContext],
        scores: NDArray[np.float32],
        predicted: NDArray[np.int32],
    ) -> list[tuple[str, bool]]:
        """Each input's id, and whether it was recorded."""
        wanted = [context.record for context in contexts]
        if not all(wanted):
            skipped = iter(self._recorder.skip(self._model, wanted.count(False)).ids)
            kept = iter(
                self._record(list(compress(contexts, wanted)), scores[wanted], predicted[wanted])
            )
            return [next(kept) if record else (next(skipped), False) for record in wanted]
        ids, recorded = self._recorder.record(self._model, contexts, scores, predicted)
        if not recorded:
            self._on_unrecorded(len(ids))
        return [(id_, recorded) for id_ in ids]


def _with_measurements(context: InputContext, decoded: Decoded) -> InputContext:
    """Add the groups measured from the input. A group that the caller named takes precedence."""
    groups = decoded.groups
    if context.groups:
        groups = tuple(dict(groups + context.groups).items())
    return InputContext(groups, context.subject, context.input_id, decoded.usable, context.record)
