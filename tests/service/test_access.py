import subprocess

import httpx
import pytest

from evenhand.client import Client, ClientError
from evenhand.core.local_tokens import local_token, stored_tokens
from harness.nginx import nginx
from harness.servers import BIN, environment, free_port, running, serve, wait_for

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


def test_being_local_opens_nothing(server):
    for path in (*WRITES, "/status", "/reference", "/feedback/export"):
        assert status(server, path) == status(server, path, "guess") == 401
        assert status(server, path, server.token) not in (401, 403)
    assert status(server, "/predict") not in (401, 403)


def test_nginx_passes_on_no_access(server, tmp_path, face):
    with nginx(
        tmp_path, f"proxy_pass {server.url}; proxy_http_version 1.1; client_max_body_size 0;"
    ) as url:
        assert httpx.post(f"{url}/predict", content=face).is_success
        assert httpx.get(f"{url}/feedback/export").status_code == 401
        assert httpx.post(f"{url}/reference/adopt", json={"force": True}).status_code == 401
        assert httpx.post(f"{url}/feedback", content=bytes(12 << 20)).status_code == 401
        with Client(url) as client, pytest.raises(ClientError, match="token"):
            client.status()


def test_the_owner_needs_no_setting(tmp_path):
    state = tmp_path / "elsewhere"
    with serve(tmp_path, workers=1, options=["--state", state]) as server:
        token, read_token = ((state / name).read_text().strip() for name in ("token", "read-token"))
        assert (state / "token").stat().st_mode & 0o777 == 0o600
        wait_for(lambda: f"{server.url}/#token={token}" in server.log.read_text())
        assert [status(server, path, read_token) for path in ("/status", "/feedback")] == [200, 403]
        with Client(server.url) as client:
            assert client.status().models
        command = [BIN / "evenhand", "feedback", "export", tmp_path / "a.csv", "--url", server.url]
        subprocess.run(command, env=environment(tmp_path), check=True)
        port = server.http.base_url.port
        assert local_token("localhost", port) == token
        assert local_token("example.org", port) is local_token("127.0.0.2", port) is None
        proxied = environment(tmp_path, {"HTTP_PROXY": f"http://127.0.0.1:{free_port()}"})
        subprocess.run(command, env=proxied | {"NO_PROXY": "", "no_proxy": ""}, check=True)
    assert local_token("127.0.0.1", port) is None, "another program may have the port now"


def test_secrets_come_from_files_and_two_tokens_overlap(tmp_path):
    stored, _ = stored_tokens(tmp_path / "state")
    (tmp_path / "new").write_text("new\n")
    env = {"EVENHAND_TOKEN_FILE": "new", "EVENHAND_PREVIOUS_TOKEN": "old"}
    env |= {"EVENHAND_READ_TOKEN": "r2", "EVENHAND_PREVIOUS_READ_TOKEN": "r1"}
    with serve(tmp_path, workers=1, env=env) as server:
        found = [status(server, "/feedback/export", t) for t in ("new", "old", "r1", "r2", stored)]
        assert found == [200, 200, 403, 403, 401]
        wait_for(lambda: "status page" in server.log.read_text())
        assert "#token" not in server.log.read_text()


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
            assert status(server, path) == status(server, path, "guess") == 401
        assert "state folder" in httpx.post(f"{server.url}/feedback").json()["error"]["message"]
        wait_for(lambda: server.total("evenhand_group_predictions_total"))
        assert "evenhand_group_predictions_total{" not in httpx.get(f"{server.url}/metrics").text
