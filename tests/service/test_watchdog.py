"""Workers that hang or cannot start, under plain `bentoml serve`, and a monitor that hangs."""

import subprocess
import sys
import time
from contextlib import suppress

import httpx
import psutil
import pytest

from harness.callers import post_head
from harness.servers import BIN, environment, free_port, running, stop, wait_for

FAULTY = """
import os, pathlib, signal, time

from evenhand.service.bento.definition import Classifier
from evenhand.service.inputs import image
from evenhand.service.model import engine

decode, is_quick, load = image.decode, image.is_quick, engine.Engine.__init__


def hanging_decode(data, spec):
    if data.startswith(b"hang"):
        print("hanging", os.getpid(), flush=True)
        time.sleep(1000)
    return decode(data, spec)


def faulty_load(self, artefact):
    if (fault := pathlib.Path("fault")).exists():
        exec(fault.read_text())
    load(self, artefact)


image.decode = hanging_decode
image.is_quick = lambda data, spec: data == b"hang the loop" or is_quick(data, spec)
engine.Engine.__init__ = faulty_load
"""
COMMAND = [BIN / "bentoml", "serve", "faulty:Classifier", "--host", "127.0.0.1"]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "faulty.py").write_text(FAULTY)
    return tmp_path


def variables(**settings):
    return {f"EVENHAND_{name.upper()}": value for name, value in settings.items()}


def hang(server, body):
    """Give the worker that this body hangs."""

    def hanging():
        lines = server.log.read_text().splitlines()
        return [int(line.split()[1]) for line in lines if line.startswith("hanging")]

    before = len(hanging())
    with server.connect() as connection:
        connection.sendall(post_head(len(body)) + body)
        return psutil.Process(wait_for(lambda: hanging()[before:])[0])


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


def livez(server):
    with suppress(httpx.TransportError):
        return httpx.get(f"{server.url}/livez", timeout=2).status_code


def wait_until_started(server, workers):
    wait_for(lambda: len(server.logged("Completed startup hook: start")) >= workers)
    time.sleep(0.5)


def test_hung_workers_are_replaced_and_livez_fails_while_they_cannot_be(folder, face):
    env = variables(workers=4, hang_seconds=3, json_logs=True)
    with running(COMMAND, folder, env=env) as server:
        wait_until_started(server, 4)
        assert livez(server) == 200
        (folder / "fault").write_text("raise OSError('no disk')")
        hung = [hang(server, b"hang the loop"), hang(server, b"hang a thread")]
        stopped, *_ = (worker for worker in server.workers() if worker not in hung)
        stopped.suspend()
        wait_for(lambda: not any(map(is_alive, (*hung, stopped))), 15)
        assert len(server.logged("A worker was killed, as it hung for 3 s")) == 3

        wait_for(lambda: "no disk" in server.log.read_text())
        wait_for(lambda: livez(server) == 503)
        assert httpx.post(f"{server.url}/predict", content=face).is_success
        (folder / "fault").unlink()
        wait_for(lambda: livez(server) == 200)
        assert len(server.workers()) == 4
        assert httpx.post(f"{server.url}/predict", content=face).json()["recorded"]


def test_sigterm_ends_the_server_within_the_drain_time_whatever_its_workers_do(folder):
    env = variables(workers=2, drain_seconds=3, json_logs=True)
    with running([*COMMAND, "--timeout-keep-alive", 1], folder, env=env) as server:
        wait_until_started(server, 2)
        with server.connect() as idle:
            idle.sendall(b"GET /readyz HTTP/1.1\r\nHost: x\r\n\r\n")
            idle.settimeout(10)
            assert idle.recv(1000)
            assert not idle.recv(1000), "the option wins over the setting"
        hang(server, b"hang the loop")
        family = psutil.Process(server.process.pid).children(recursive=True)
        for process in family:
            process.suspend()
        server.process.terminate()
        assert server.process.wait(10) == 0
        assert not any(map(is_alive, family))


@pytest.mark.parametrize(
    ("fault", "options", "cause"),
    [
        ("raise RuntimeError('no engine')", [], "RuntimeError: no engine"),
        ("os.kill(os.getpid(), signal.SIGKILL)", [], "ended by signal 9 before it had started"),
        ("time.sleep(1000)", [], "EVENHAND_START_SECONDS"),
        ("", ["--ssl-certfile", "faulty.py"], "SSLError"),
    ],
    ids=["an error", "a crash", "a hang", "before our hook"],
)
def test_any_failure_to_start_stops_the_server_with_its_cause(folder, fault, options, cause):
    (folder / "fault").write_text(fault)
    env = variables(workers=1, drain_seconds=3, start_seconds=2 if "sleep" in fault else 120)
    with subprocess.Popen(
        [*COMMAND, *options, "--port", str(free_port())],
        cwd=folder,
        env=environment(folder, env),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            assert cause in process.communicate(timeout=60)[0]
            assert process.returncode == 1
        finally:
            stop(process)


HANGING_MONITOR = """
import time
from evenhand.cli.app import main
from evenhand.service.routes.monitor import MonitorRoutes

async def status(self, request):
    time.sleep(1000)

MonitorRoutes.status = status
main()
"""


@pytest.mark.parametrize("setting", ["hang_seconds", "drain_seconds"])
def test_a_hung_monitor_command_exits(tmp_path, setting):
    (tmp_path / "reference.csv").write_text("predicted\ncat\ndog\n")
    command = [sys.executable, "-c", HANGING_MONITOR, "monitor", "--reference", "reference.csv"]
    with running(command, tmp_path, env=variables(**{setting: 3})) as server:
        with pytest.raises(httpx.TransportError):
            server.http.get("/status", timeout=0.5)
        if setting == "drain_seconds":
            server.process.terminate()
        assert server.process.wait(10) == 1
