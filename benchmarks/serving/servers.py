"""The servers that are compared, each with two workers, and their start-up time and memory."""

import base64
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

import httpx
import psutil

from harness.paths import ROOT
from harness.servers import BIN, free_port, stop

GROUPS = ("site=lobby", "site=gate", "site=hall")


@dataclass(frozen=True)
class Contender:
    """A server to measure: the command that starts it, and the form of its requests."""

    name: str
    command: list
    env: Mapping[str, str] = field(default_factory=dict)
    takes_list: bool = False

    def request(self, url: str, file: bytes) -> httpx.Request:
        if self.takes_list:
            body = {"files": [base64.b64encode(file).decode()]}
            return httpx.Request("POST", f"{url}/predict", json=body)
        headers = {"Content-Type": "application/octet-stream", "X-Groups": GROUPS[len(file) % 3]}
        return httpx.Request("POST", f"{url}/predict", content=file, headers=headers)


@dataclass(frozen=True)
class StartedServer:
    """A contender that has answered its first request."""

    url: str
    process: psutil.Process
    start_seconds: float


def megabytes(server: psutil.Process) -> float:
    """Proportional set size of every process of a server."""
    processes = [server, *server.children(recursive=True)]
    return sum(each.memory_full_info().pss for each in processes) / 1e6


def evenhand(model: str, name: str = "Evenhand") -> Contender:
    return Contender(name, [BIN / "evenhand", "serve", model, "--workers", "2"])


def unmonitored(model: str) -> Contender:
    command = [*_bentoml("benchmarks.serving.unmonitored:Classifier"), f"--arg=model={model}"]
    return Contender("Evenhand, monitoring cut out", command, {"EVENHAND_WORKERS": "2"})


def bentoml(*, batching: bool) -> Contender:
    name = "BentoML, TensorFlow" + ", adaptive batching" * batching
    service = "Batching" if batching else "Plain"
    return Contender(
        name, _bentoml(f"benchmarks.serving.bentoml_peer:{service}"), takes_list=batching
    )


def mosec(engine: str, title: str, *, batch: int = 16) -> Contender:
    command = [sys.executable, "-m", "benchmarks.serving.mosec_peer", "--address", "127.0.0.1"]
    command += ["--log-level", "error", "--timeout", "30000"]
    name = f"mosec, {title}" + ", no batching" * (batch == 1)
    return Contender(name, command, {"BENCHMARK_ENGINE": engine, "BENCHMARK_BATCH": str(batch)})


@contextmanager
def started(contender: Contender, file: bytes) -> Iterator[StartedServer]:
    """Start-up runs from the command to the first prediction."""
    url = f"http://127.0.0.1:{(port := free_port())}"
    with (
        tempfile.TemporaryDirectory() as state,
        tempfile.TemporaryFile() as log,
        httpx.Client(timeout=120) as http,
    ):
        env = os.environ | {"EVENHAND_STATE": state, "BENTOML_DO_NOT_TRACK": "true"}
        env["OPENBLAS_NUM_THREADS"] = "1"  # Evenhand sets this itself; spinning would slow a peer
        began = time.perf_counter()
        process = subprocess.Popen(
            [*contender.command, "--port", str(port)],
            env=env | dict(contender.env),
            cwd=ROOT,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            while not _answers(http, contender.request(url, file)):
                if process.poll() is not None or time.perf_counter() - began > 180:
                    log.seek(0)
                    raise SystemExit(f"{contender.name} did not start:\n{log.read().decode()}")
                time.sleep(0.02)
            yield StartedServer(url, psutil.Process(process.pid), time.perf_counter() - began)
        finally:
            stop(process)


def _answers(http: httpx.Client, request: httpx.Request) -> bool:
    try:
        return http.send(request).is_success
    except httpx.TransportError:
        return False


def _bentoml(service: str) -> list:
    return [BIN / "bentoml", "serve", service, "--host", "127.0.0.1"]
