import os
import signal
import socket
import subprocess
import time

import psutil
import pytest

from harness.servers import BIN, environment, free_port, serve, wait_for


def refused(folder, *arguments, env=None):
    command = [BIN / "evenhand", *map(str, arguments)]
    variables = environment(folder, env)
    done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=180)
    assert done.returncode == 2, done.stderr
    assert "Traceback" not in done.stdout + done.stderr
    return done.stderr


def test_serve_prints_a_request_that_works(server):
    line = wait_for(lambda: [x for x in server.log.read_text().splitlines() if "curl" in x])[0]
    file = line.split("@")[1].rsplit(" ", 1)[0].strip("'")
    with open(file, "rb") as sample:  # noqa: PTH123
        assert server.http.post(line.split()[-1], content=sample.read()).json()["usable"]


def test_serve_listens_on_loopback_and_loads_no_tensorflow(server):
    supervisor = psutil.Process(server.process.pid)
    for process in (supervisor, *supervisor.children(recursive=True)):
        listening = [c.laddr.ip for c in process.net_connections("tcp") if c.status == "LISTEN"]
        assert set(listening) <= {"127.0.0.1"}
        assert not [m.path for m in process.memory_maps() if "/tensorflow/" in m.path]


@pytest.mark.parametrize(
    ("arguments", "env", "cause"),
    [
        (["serve", "nothing:1"], {}, "no model"),
        (["serve"], {"EVENHAND_WORKERS": "many"}, "workers"),
        (["serve"], {"EVENHAND_SETTINGS": "absent.toml"}, "absent.toml"),
        (["serve"], {"EVENHAND_STATE": "/dev/null/state"}, "/dev/null/state"),
        (["monitor"], {}, "--reference"),
        (["monitor", "--reference", "absent.csv"], {}, "absent.csv"),
    ],
)
def test_a_server_that_cannot_start_says_why(tmp_path, arguments, env, cause):
    assert cause in refused(tmp_path, *arguments, "--port", free_port(), env=env)


def test_a_port_in_use_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert str(port) in refused(tmp_path, "serve", "--port", port)


def test_a_dead_worker_is_replaced_in_a_container_and_sigterm_drains(tmp_path, face):
    with serve(tmp_path, env={"BENTOML_CONTAINERIZED": "true"}) as server:
        dead, _ = wait_for(lambda: len(workers := server.workers()) == 2 and workers)
        dead.kill()
        wait_for(lambda: len(workers := server.workers()) == 2 and dead not in workers)

        with socket.create_connection(("127.0.0.1", server.http.base_url.port), 60) as connection:
            head = b"POST /predict HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\n"
            connection.sendall(head + b"Content-Length: %d\r\n\r\n" % len(face))
            assert connection.recv(100).startswith(b"HTTP/1.1 100")
            server.process.terminate()
            time.sleep(1)
            connection.sendall(face)
            assert connection.recv(100).startswith(b"HTTP/1.1 200")
        assert server.process.wait(60) == 0


def test_nothing_outlives_a_killed_supervisor(tmp_path):
    with serve(tmp_path, workers=1) as server:
        family = psutil.Process(server.process.pid).children(recursive=True)
        os.kill(server.process.pid, signal.SIGKILL)

        def alive(process):
            try:
                return process.status() != psutil.STATUS_ZOMBIE
            except psutil.NoSuchProcess:
                return False

        wait_for(lambda: not any(map(alive, family)))


def test_the_monitor_finds_a_settings_file_by_a_relative_path(tmp_path):
    (tmp_path / "own.toml").write_text("ledger_days = 3")
    (tmp_path / "reference.csv").write_text("predicted\ncat\ndog\n")
    options, env = ("--reference", "reference.csv"), {"EVENHAND_SETTINGS": "own.toml"}
    with serve(tmp_path, command="monitor", options=options, env=env) as server:
        server.http.post("/events", json={"predicted": "cat"})
        wait_for(lambda: server.total("evenhand_predictions_total") == 1)
