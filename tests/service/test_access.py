import socket

import httpx
import pytest

from harness.servers import BIN, running, serve, wait_for

WRITES = ["/feedback", "/events", "/reference/adopt", "/reference/revert"]
OPEN = ["/", "/livez", "/readyz", "/docs.json", "/metrics", "/model"]


def status(server, path, token=None, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    if token:
        headers["Authorization"] = f"Bearer {token}"
    method = "POST" if path in WRITES or path.startswith("/predict") else "GET"
    return httpx.request(method, server.url + path, headers=headers, timeout=60).status_code


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    env = {"EVENHAND_TOKEN": "w", "EVENHAND_READ_TOKEN": "r", "EVENHAND_PROTECT_PREDICT": "true"}
    with serve(tmp_path_factory.mktemp("guarded"), workers=1, env=env) as server:
        yield server


@pytest.mark.parametrize("path", [*WRITES, "/feedback/export", "/predict", "/predict/batch"])
def test_writing_takes_the_token(guarded, path):
    assert [status(guarded, path, token) for token in (None, "x", "r")] == [401, 401, 403]
    assert status(guarded, path, "w") not in (401, 403)


@pytest.mark.parametrize("path", ["/status", "/reference"])
def test_reading_takes_either_token(guarded, path):
    assert [status(guarded, path, token) for token in (None, "x", "r", "w")] == [401, 401, 200, 200]


@pytest.mark.parametrize("path", OPEN)
def test_probes_and_documents_need_nothing(guarded, path):
    assert status(guarded, path) == 200


def test_groups_reach_neither_open_metrics_nor_the_log(guarded, face):
    guarded.http.post("/predict", content=face, headers={"X-Groups": "ward=oncology"})
    read = {"Authorization": "Bearer r"}
    wait_for(lambda: "oncology" in httpx.get(guarded.url + "/metrics", headers=read).text)
    bare = httpx.get(guarded.url + "/metrics").text
    assert "evenhand_predictions_total" in bare
    assert "oncology" not in bare + guarded.log.read_text()


@pytest.mark.parametrize(
    "header", [{"X_Forwarded_For": "203.0.113.9"}, {"Via": "1.1 gate"}, {"Host": "api.example"}]
)
def test_an_open_server_is_closed_to_a_proxys_clients(server, header):
    assert status(server, "/status") == 200
    assert status(server, "/status", **header) == status(server, "/feedback", **header) == 403
    assert status(server, "/predict", **header) not in (401, 403)


def test_an_open_server_is_closed_to_a_proxy_that_adds_no_header(server):
    with socket.create_connection(("127.0.0.1", server.http.base_url.port)) as connection:
        connection.sendall(b"GET /status HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 403")


@pytest.mark.parametrize("path", ["/predict", "/feedback"])
def test_a_page_on_another_origin_cannot_write(server, path):
    assert status(server, path, Origin=server.url) != 403
    for page in (
        {"Origin": "https://page.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1", "Sec_Fetch_Site": "same-site"},
        {"Origin": "http://page.example", "Host": "page.example", "Sec_Fetch_Site": "same-origin"},
    ):
        assert status(server, path, **page) == 403


def test_plain_bentoml_serve_keeps_closed_what_needs_a_token(tmp_path, request, face):
    with running([BIN / "bentoml", "serve"], tmp_path, cwd=request.config.rootpath) as server:
        assert server.http.post("/predict", content=face).is_success
        for path in (*WRITES, "/status", "/reference", "/feedback/export"):
            assert status(server, path) == status(server, path, "guess") == 403
        assert "EVENHAND_TOKEN" in server.http.post("/feedback").json()["error"]["message"]
        wait_for(lambda: server.total("evenhand_predictions_total") == 1)
        assert server.total("evenhand_group_predictions_total") == 0
