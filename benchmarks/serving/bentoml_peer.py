"""BentoML with two workers and `tf.function`, its access log and metrics off."""

import base64

import bentoml

from benchmarks.serving.engines import classifier

QUIET = {"workers": 2, "logging": {"access": {"enabled": False}}, "metrics": {"enabled": False}}


@bentoml.service(**QUIET)
class Plain:
    """A service that classifies one file in each call."""

    def __init__(self):
        self.classify = classifier("tensorflow")

    @bentoml.api
    def predict(self, file: bytes, /) -> dict:
        return self.classify([file])[0]


@bentoml.service(**QUIET)
class Batching:
    """A service with adaptive batching.

    A batchable endpoint takes a list, so callers send JSON: one file as base64 in a list.
    """

    def __init__(self):
        self.classify = classifier("tensorflow")

    @bentoml.api(batchable=True, max_batch_size=16)
    def predict(self, files: list[str]) -> list[dict]:
        return self.classify([base64.b64decode(file) for file in files])
