"""mosec with two workers: `python -m benchmarks.serving.mosec_peer --port PORT`."""

import os

import mosec
import orjson

from benchmarks.serving.engines import classifier

BATCH = int(os.environ["BENCHMARK_BATCH"])


class MosecClassifier(mosec.Worker):
    """Classifies files on the engine that `BENCHMARK_ENGINE` names."""

    def __init__(self):
        super().__init__()
        self.classify = classifier(os.environ["BENCHMARK_ENGINE"])

    def deserialize(self, data):
        return bytes(data)  # mosec hands over a bytearray

    def serialize(self, data):
        return orjson.dumps(data)

    def forward(self, data):
        return self.classify(data) if BATCH > 1 else self.classify([data])[0]


if __name__ == "__main__":
    server = mosec.Server()
    server.append_worker(
        MosecClassifier, num=2, max_batch_size=BATCH, max_wait_time=1, route="/predict"
    )
    server.run()
