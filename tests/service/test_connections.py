"""Callers that are slow or silent, and a server behind a proxy."""

import re
import socket
import time
from contextlib import ExitStack, suppress

import httpx
import pytest

from evenhand.client import Client
from evenhand.client.clients import LIMITS
from evenhand.core.settings import Settings
from evenhand.service.http.limits import MEBIBYTE
from harness.callers import post_head
from harness.nginx import nginx
from harness.servers import serve, wait_for

GET = b"GET /readyz HTTP/1.1\r\nHost: x\r\n\r\n"
ROOT = "/models/faces"


def is_closed(connection):
    connection.setblocking(False)
    try:
        while connection.recv(1 << 16):
            pass
    except BlockingIOError:
        return False
    except ConnectionError:
        pass
    return True


@pytest.fixture(scope="module", autouse=True)
def kept(strict):
    """A connection that idles while the other tests run, and when it was last answered."""
    with strict.connect() as connection:
        connection.sendall(GET)
        assert connection.recv(1000).startswith(b"HTTP/1.1 200")
        yield connection, time.monotonic()


def check_timeouts(server):
    """For a server whose `header_seconds` is 1."""
    with server.connect() as silent, server.connect() as first, server.connect() as second:
        second.sendall(GET)
        assert second.recv(1000).startswith(b"HTTP/1.1 200")
        for connection in (first, second):
            connection.sendall(b"GET /readyz HTTP/1.1\r\nX-Slow: ")

        def all_closed():
            for connection in (first, second):
                with suppress(ConnectionError):
                    connection.send(b"a")
            return all(map(is_closed, (silent, first, second)))

        wait_for(all_closed, 10)


def test_silent_connections_and_unfinished_headers_are_closed(strict):
    check_timeouts(strict)


def test_the_monitor_has_the_same_timeouts_limits_and_root_path(tmp_path):
    (tmp_path / "reference.csv").write_text("predicted\ncat\ndog\n")
    env = {"HEADER_SECONDS": 1, "TABLE_BYTES": "1KiB", "ROOT_PATH": "/watch"}
    env = {f"EVENHAND_{name}": value for name, value in env.items()}
    options = "--reference", "reference.csv"
    with serve(tmp_path, command="monitor", options=options, env=env) as server:
        check_timeouts(server)
        assert server.http.post("/watch/events", json={"predicted": "cat"}).is_success
        assert server.http.post("/watch/events", content=bytes(1025)).status_code == 413
        assert f"{server.url}/watch/#token=" in server.log.read_text()
    assert server.process.returncode == 0


def test_the_client_drops_an_idle_connection_before_a_balancer_and_then_the_server_would():
    assert LIMITS.keepalive_expiry < 60 < Settings.model_construct().keep_alive_seconds


def test_trickling_uploads_leave_room_for_others_and_are_ended(strict, face):
    largest = 8 * MEBIBYTE
    with ExitStack() as stack:
        trickling = [stack.enter_context(strict.connect()) for _ in range(6)]
        for connection in trickling:
            connection.sendall(post_head(largest) + bytes(4 * MEBIBYTE))
        for padding in (0, 400_000, largest - len(face)):
            assert strict.http.post("/predict", content=face + bytes(padding)).is_success

        statuses = []

        def all_answered():
            for connection in list(trickling):
                with suppress(BlockingIOError):
                    connection.setblocking(False)
                    connection.send(b"a")
                    statuses.append(connection.recv(12)[9:])
                    trickling.remove(connection)
            return not trickling

        wait_for(all_answered, 20)
    assert set(statuses) - {b"503"} == {b"408"}, "503 is for any that still held needed room"


def test_a_slow_upload_that_keeps_going_is_answered(strict, face):
    def slowly():
        yield face
        for _ in range(3):
            time.sleep(0.5)
            yield bytes(10_000)

    assert strict.http.post("/predict", content=slowly()).is_success


def test_a_caller_that_never_reads_its_answers_is_cut_off(strict):
    with socket.socket() as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        connection.connect(("127.0.0.1", strict.http.base_url.port))
        connection.sendall(b"GET /docs.json HTTP/1.1\r\nHost: x\r\n\r\n" * 600)

        def is_held():
            held = (each for worker in strict.workers() for each in worker.net_connections())
            return any(each.raddr == connection.getsockname() for each in held)

        wait_for(is_held, 10)
        wait_for(lambda: not is_held(), 20)


@pytest.mark.parametrize("suffix", ["", "/"], ids=["passed on", "stripped"])
def test_everything_works_under_a_root_path_behind_nginx(strict, tmp_path, face, suffix):
    with nginx(tmp_path, f"proxy_pass {strict.url}{suffix};", location=f"{ROOT}/") as url:
        page = httpx.get(url + ROOT, follow_redirects=True)
        links = re.findall(r'(?:href|src)="([^"#]+)"', page.text)
        assert {"page/main.js", "docs.json"} <= set(links)
        for link in links:
            assert httpx.get(page.url.join(link)).is_success, link
        assert httpx.get(f"{url}{ROOT}/docs.json").json()["servers"] == [{"url": ROOT}]
        with Client(url + ROOT, token=strict.token) as client:
            assert client.predict(face).recorded
            assert client.status().models


def test_the_printed_link_has_the_root_path(strict):
    link = wait_for(lambda: re.search(r"status page is (\S+)", strict.log.read_text()))[1]
    assert link == f"{strict.url}{ROOT}/"
    assert httpx.get(link.removesuffix("/"), follow_redirects=True).url == link


def test_an_idle_connection_outlasts_uvicorns_own_five_seconds(kept):
    connection, answered = kept
    time.sleep(max(0, answered + 6 - time.monotonic()))
    connection.sendall(GET)
    assert connection.recv(1000).startswith(b"HTTP/1.1 200")
