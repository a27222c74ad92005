"""Real workers and a real monitor in the test's own process, joined by either transport."""

import csv
import fcntl
import io
import os
import threading
import time
from contextlib import ExitStack

import numpy as np
import orjson
from prometheus_client.parser import text_string_to_metric_families

from evenhand.core.model_version import ModelVersion
from evenhand.core.prediction_log import PredictionLog
from evenhand.core.settings import Settings
from evenhand.monitoring.daemon.loop import MonitorLoop
from evenhand.monitoring.ledger.folder import StateFolder
from evenhand.monitoring.worker.context import InputContext
from evenhand.monitoring.worker.recorder import Recorder

CLASSES = ("happy", "sad", "None")
MODEL = ModelVersion("faces", "1", CLASSES, {"grief": "sad"})
NEXT = ModelVersion("faces", "2", CLASSES)


def sample(count, seed=0, *, classes=CLASSES):
    """A healthy model's scores, and the true classes."""
    random = np.random.default_rng(seed)
    truth = random.integers(len(classes), size=count)
    odds = np.exp(2 * (random.normal(size=(count, len(classes))) + 2 * np.eye(len(classes))[truth]))
    return (odds / odds.sum(axis=1, keepdims=True)).astype(np.float32), truth.astype(np.int32)


def reference(seed=1, *, classes=CLASSES):
    scores, truth = sample(1000, seed, classes=classes)
    return PredictionLog(classes, scores.argmax(axis=1).astype(np.int32), scores, truth)


def sure_of(name, count=1):
    return np.tile(np.where(np.array(CLASSES) == name, 0.9, 0.05), (count, 1)).astype(np.float32)


def predict(worker, name="happy", *, model=MODEL, subject=None, input_id=None, **groups):
    context = InputContext(tuple(groups.items()), subject, input_id)
    return worker.record(model, [context], sure_of(name)).ids[0]


def predict_many(worker, scores, *, model=MODEL, **groups):
    return worker.record(model, [InputContext(tuple(groups.items()))] * len(scores), scores).ids


def send(worker, *items):
    return worker.feedback(orjson.dumps(items))


def exported(worker):
    return list(csv.DictReader(io.StringIO(b"".join(worker.export_feedback()).decode())))


def until(condition):
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value


class Scrape:
    """The parsed samples of some `/metrics` bodies."""

    def __init__(self, texts):
        families = [family for text in texts for family in text_string_to_metric_families(text)]
        self.samples = [sample for family in families for sample in family.samples]

    def find(self, name, **labels):
        wanted = {key.rstrip("_"): value for key, value in labels.items()}.items()
        return [
            s for s in self.samples if s.name == f"evenhand_{name}" and wanted <= s.labels.items()
        ]

    def __call__(self, name, **labels):
        """The sum over all targets, of a series that must exist."""
        found = self.find(name, **labels)
        assert found, f"no {name} with {labels}"
        return sum(sample.value for sample in found)


class Crash(BaseException):
    """Ends the monitor's loop without a commit."""

    pass


class Cluster(ExitStack):
    """A monitor thread, and the workers that share its state folder or its Redis.

    It holds the monitor's lock, so that no worker starts one as a process.
    """

    def __init__(self, folder, redis_url=None, **settings):
        super().__init__()
        self.folder, self.redis_url = folder, redis_url
        self.settings = Settings(state=folder / "state", redis_url=redis_url, **settings)
        self.state = StateFolder(self.settings)
        lock = self.state.open_lock("monitor")
        self.callback(os.close, lock)
        fcntl.flock(lock, fcntl.LOCK_EX)
        self.workers, self._thread = [], None
        self.front = self._recorder(self.settings, serving=False) if redis_url else None
        self.start()
        self.callback(self.stop)

    def worker(self, model=MODEL, log=None, *, serving=True):
        """With Redis, each serving worker is a replica with a folder of its own."""
        settings = self.settings
        if self.redis_url and serving:
            settings = settings.model_copy(update={"state": self.folder / f"{len(self.workers)}"})
        self.workers.append(worker := self._recorder(settings, serving=serving))
        worker.register(model, log or reference())
        self.front = self.front or worker
        return worker

    def retire(self, worker):
        worker.close()
        self.workers[self.workers.index(worker)] = None

    def start(self):
        self._stop, self._crash = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run)
        self._thread.start()

    def stop(self, *, crash=False):
        """A crash loses all that was not committed."""
        (self._crash if crash else self._stop).set()
        self._thread.join()

    def restart(self, *, crash=False):
        self.stop(crash=crash)
        self.start()

    def settle(self):
        """Wait until all that has been recorded shows in the snapshots."""
        asked = [worker for worker in self.workers if worker]
        for worker in asked:
            worker._producer.call(b'["references", null]', seconds=60)
        now = time.time()
        until(lambda: all(one._client.snapshot().updated > now for one in [self.front, *asked]))

    def scrape(self, *, groups=True):
        """Every target, as Prometheus would."""
        self.settle()
        replicas = [w for w in self.workers if w and w._serving and self.redis_url]
        return Scrape(one.metrics(groups=groups).decode() for one in [self.front, *replicas])

    def status(self):
        self.settle()
        return orjson.loads(next(filter(None, self.workers)).status())

    def _recorder(self, settings, *, serving):
        recorder = Recorder(settings, serving=serving)
        self.callback(recorder.close)
        return recorder

    def _run(self):
        front = self.front or until(lambda: self.front or self._stop.is_set())
        loop = MonitorLoop(self.settings, server=getattr(front, "_server", ""))
        try:
            loop.run(self)
        except Crash:
            pass
        finally:
            loop.close()

    def is_set(self):
        """The loop asks this between its steps."""
        if self._crash.is_set():
            raise Crash
        return self._stop.is_set()
