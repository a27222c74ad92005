"""From decoded inputs to recorded answers, in batches that never wait.

Whatever arrived during one turn of the event loop is scored together and written to the ledger
in one commit. An idle server therefore answers at once, and a busy one batches by itself.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evenhand.core.model_version import ModelVersion
from evenhand.monitoring.worker.context import InputContext
from evenhand.monitoring.worker.recorder import Recorder
from evenhand.service.http import limits
from evenhand.service.http.errors import Overloaded
from evenhand.service.inputs.decoded import Decoded
from evenhand.service.model.engine import Engine

Answer = dict[str, Any]
"""A `schemas.Prediction`. Building the pydantic model for each would cost more than the JSON."""

TURN_SECONDS = 0.005
"""How long the engine may hold the event loop before the sockets get a turn."""
MAX_PER_TURN = 64


class Input(NamedTuple):
    decoded: Decoded
    context: InputContext


class _Job(NamedTuple):
    inputs: Sequence[Input]
    answers: asyncio.Future[list[Answer]]


class Predictor:
    def __init__(
        self,
        engine: Engine,
        model: ModelVersion,
        recorder: Recorder,
        *,
        blank: NDArray[Any],
        on_unrecorded: Callable[[int], None],
    ) -> None:
        self._engine = engine
        self._model = model
        self._tag = f"{model.name}:{model.version}"
        self._recorder = recorder
        self._on_unrecorded = on_unrecorded
        self._jobs: deque[_Job] = deque()
        self._waiting = 0
        engine.scores([blank])
        started = time.thread_time()
        engine.scores([blank])
        self._seconds_each = max(time.thread_time() - started, 1e-6)
        self.per_turn = max(1, min(MAX_PER_TURN, int(TURN_SECONDS / self._seconds_each)))

    def admit(self) -> None:
        """Refuse new work while the queue is too long to be answered promptly."""
        waiting = self._waiting
        if (
            waiting >= limits.WAITING_INPUTS
            or waiting * self._seconds_each > limits.WAITING_SECONDS
        ):
            raise Overloaded

    def submit(self, inputs: Sequence[Input]) -> asyncio.Future[list[Answer]]:
        loop = asyncio.get_running_loop()
        if not self._jobs:
            loop.call_soon(self._take_turn)
        job = _Job(inputs, loop.create_future())
        self._jobs.append(job)
        self._waiting += len(inputs)
        return job.answers

    def _take_turn(self) -> None:
        jobs: list[_Job] = []
        inputs: list[Input] = []
        while self._jobs and len(inputs) < self.per_turn:
            jobs.append(job := self._jobs.popleft())
            inputs += job.inputs
        self._waiting -= len(inputs)
        if self._jobs:
            asyncio.get_running_loop().call_soon(self._take_turn)
        try:
            answers = self._answer(inputs)
        except Exception as error:  # nothing else would ever wake these requests
            for job in jobs:
                if not job.answers.cancelled():
                    job.answers.set_exception(error)
            return
        start = 0
        for job in jobs:
            end = start + len(job.inputs)
            if not job.answers.cancelled():
                job.answers.set_result(answers[start:end])
            start = end

    def _answer(self, inputs: Sequence[Input]) -> list[Answer]:
        scores = self._engine.scores([decoded.array for decoded, _ in inputs])
        contexts = [_with_measurements(context, decoded) for decoded, context in inputs]
        ids, recorded = self._recorder.record(self._model, contexts, scores)
        if not recorded:
            self._on_unrecorded(len(inputs))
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
            for id_, best, row, context in zip(
                ids, scores.argmax(axis=1).tolist(), rows, contexts, strict=True
            )
        ]


def _with_measurements(context: InputContext, decoded: Decoded) -> InputContext:
    """A caller that names its own `lighting` knows better than the pixels do."""
    groups = decoded.groups
    if context.groups:
        groups = tuple(dict(groups + context.groups).items())
    return InputContext(groups, context.subject, context.input_id, decoded.usable)
