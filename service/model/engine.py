"""Runs a model's LiteRT file. Everything that scores a stored model goes through here."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray

from evenhand.core.errors import BadInput
from evenhand.core.suppress_stderr import suppress_stderr
from evenhand.service.model.artefact import Artefact

Arrays = Sequence[NDArray[Any]] | NDArray[Any]

_allocation_lock = threading.Lock()


class Engine:
    """The inference engine: it gives a class and calibrated probabilities for decoded inputs.

    It runs on one thread, so make one for each thread. An input's scores do not depend on what else
    is in its batch.
    """

    def __init__(self, artefact: Artefact) -> None:
        manifest = artefact.manifest
        self.classes = manifest.classes
        try:
            self._interpreter = Interpreter(str(artefact.engine_file), num_threads=1)
            with _allocation_lock, suppress_stderr():  # LiteRT announces XNNPACK.
                self._interpreter.allocate_tensors()
        except (ValueError, RuntimeError) as error:
            raise BadInput(f"the engine file of {manifest.tag} is damaged: {error}") from None
        input_details, output_details = (
            self._interpreter.get_input_details()[0],
            self._interpreter.get_output_details()[0],
        )
        if (*input_details["shape"], *output_details["shape"]) != (
            1,
            *manifest.input.shape,
            1,
            len(self.classes),
        ):
            raise BadInput(f"the engine file of {manifest.tag} does not match its manifest")
        self._input = self._interpreter.tensor(input_details["index"])
        self._output = self._interpreter.tensor(output_details["index"])
        calibration, self._outcomes = manifest.calibration, artefact.outcomes
        if {len(calibration.scales), len(calibration.biases)} - {0, len(self.classes)}:
            raise BadInput(f"the calibration of {manifest.tag} does not match its classes")
        self._scales = (np.array(calibration.scales or 1) / calibration.temperature).astype("f4")
        self._biases = np.array(calibration.biases, np.float32)

    def logits(self, arrays: Arrays) -> NDArray[np.float32]:
        """The network's own outputs, before calibration."""
        logits = np.empty((len(arrays), len(self.classes)), np.float32)
        for row, array in enumerate(arrays):
            self._input()[0] = array
            self._interpreter.invoke()
            logits[row] = self._output()
        return logits

    def predict(self, arrays: Arrays) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
        """The scores, of which each row sums to 1, and each row's class.

        Without a threshold, the class is the network's own choice. A balanced network chooses a
        rare class at a lower score than a common one, so that need not be the highest score's.
        """
        scores = self.logits(arrays)
        predicted = scores.argmax(axis=1).astype(np.int32)
        if len(self._biases):
            scores -= scores.sum(axis=1, keepdims=True) / len(self.classes)
            scores *= self._scales
            scores += self._biases
        else:
            scores *= self._scales
        scores -= scores.max(axis=1, keepdims=True)
        np.exp(scores, out=scores)
        scores /= scores.sum(axis=1, keepdims=True)
        if self._outcomes.threshold is not None:
            predicted = self._outcomes.decide(scores, self.classes)
        return scores, predicted

    def scores(self, arrays: Arrays) -> NDArray[np.float32]:
        return self.predict(arrays)[0]
