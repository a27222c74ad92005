"""Real Evenhand servers, each with its own port, state folder and BentoML home."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

from evenhand.core.local_tokens import local_token

BIN = Path(sys.executable).parent


@dataclass
class Server:
    """A running server: its process, its log and an HTTP client that has its token."""

    url: str
    process: subprocess.Popen
    log: Path
    http: httpx.Client

    @property
    def token(self):
        return self.http.headers["Authorization"].removeprefix("Bearer ")

    def workers(self):
        children = psutil.Process(self.process.pid).children()
        return [child for child in children if child.status() != psutil.STATUS_ZOMBIE]

    def connect(self):
        """A bare socket to the server."""
        return socket.create_connection(("127.0.0.1", self.http.base_url.port), timeout=60)

    def logged(self, message=None, **fields):
        """The lines of a JSON log that have this message and these fields."""
        wanted = (fields | {"message": message} if message else fields).items()
        lines = self.log.read_text().split("\n")[:-1]
        records = [json.loads(line) for line in lines if line.startswith("{")]
        return [record for record in records if wanted <= record.items()]

    def total(self, name, **labels):
        """The sum of a metric's samples that carry these labels; `class_` stands for `class`."""
        wanted = {key.rstrip("_"): value for key, value in labels.items()}.items()
        return sum(
            sample.value
            for family in text_string_to_metric_families(self.http.get("/metrics").text)
            for sample in family.samples
            if sample.name == name and wanted <= sample.labels.items()
        )

    def series_count(self):
        return sum(line[0] != "#" for line in self.http.get("/metrics").text.splitlines())

    def alerts(self):
        return {alert["alert"] for alert in self.http.get("/status").json()["alerts"]}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(condition, seconds=60):
    """Poll until `condition()` is truthy, and give its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still {value!r} after {seconds} s"
        time.sleep(0.1)
    return value


def environment(folder, env=None):
    """This process's variables without its Evenhand settings, with all state kept in `folder`."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("EVENHAND_")}
    own = {"BENTOML_HOME": folder / "bentoml", "EVENHAND_STATE": folder / "state"}
    return inherited | {name: str(value) for name, value in (own | (env or {})).items()}


@contextmanager
def running(arguments, folder, *, env=None, port=None, cwd=None):
    """Run any command that takes `--port`, until it answers /readyz."""
    port = port or free_port()
    folder.mkdir(parents=True, exist_ok=True)
    log = folder / f"server-{port}.log"
    variables = environment(folder, env)
    with log.open("ab") as output:
        process = subprocess.Popen(
            [*map(str, arguments), "--port", str(port)],
            env=variables,
            cwd=cwd or folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    url = f"http://127.0.0.1:{port}"
    try:
        with httpx.Client(base_url=url, timeout=120) as http:

            def ready():
                assert process.poll() is None, log.read_text()
                with suppress(httpx.TransportError):
                    return http.get("/readyz", timeout=2).is_success

            wait_for(ready, 180)
            if token := variables.get("EVENHAND_TOKEN") or local_token("127.0.0.1", port):
                http.headers["Authorization"] = f"Bearer {token}"
            yield Server(url, process, log, http)
    finally:
        stop(process)


def stop(process):
    """Let a server that leads its own process group drain, then kill what is left of the group."""
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(40)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def serve(folder, *, model="faces", workers=2, env=None, command="serve", options=(), port=None):
    """`evenhand serve`, or with `command="monitor"` that command and its `options`."""
    arguments = [model, "--workers", workers] if command == "serve" else []
    return running([BIN / "evenhand", command, *arguments, *options], folder, env=env, port=port)
