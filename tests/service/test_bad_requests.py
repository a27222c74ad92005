import base64
import contextlib
import socket

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenhand.core.errors import BadInput
from evenhand.core.schemas.failures import Failure
from evenhand.core.schemas.predictions import MAX_BATCH_ITEMS
from evenhand.core.settings import Settings
from evenhand.monitoring.worker.context import InputContext
from evenhand.service.bento.welcome import SAMPLE
from evenhand.service.http import limits
from evenhand.service.http.uploads import UploadParser
from harness.servers import wait_for

DEFAULTS = Settings.model_construct()
FACE = SAMPLE.read_bytes()
DATA = base64.b64encode(FACE).decode()
FORM = {"Content-Type": "multipart/form-data; boundary=b"}
PART = b'--b\r\nContent-Disposition: form-data; name="file"\r\n\r\n' + FACE

REFUSALS = [
    ("/predict", {"content": b""}, "empty"),
    ("/predict", {"content": b"hello"}, "picture"),
    ("/predict", {"content": b'{"data": '}, "JSON"),
    ("/predict", {"json": {"image": DATA}}, "image"),
    ("/predict", {"json": {"data": DATA, "group": {"a": "b"}}}, "group"),
    ("/predict", {"content": b'{"data":' + b"[" * 5000}, "recursion"),
    ("/predict", {"content": b'{"data":[' + b"0," * limits.MAX_JSON_VALUES + b"0]}"}, "commas"),
    ("/predict", {"files": {"photo": FACE}}, "`file`"),
    ("/predict", {"files": [("file", FACE)] * 2}, "/predict/batch"),
    ("/predict", {"content": PART, "headers": FORM}, "closing boundary"),
    ("/predict", {"content": b"--other\r\n", "headers": FORM}, "boundary"),
    ("/predict", {"content": FACE, "headers": {"X-Groups": "lobby"}}, "attribute=group"),
    ("/predict", {"content": FACE, "headers": {"X-Groups": "a=b,a=c"}}, "two groups"),
    ("/predict", {"content": FACE, "headers": {"X-Groups": b"a=\xff"}}, "UTF-8"),
    ("/predict", {"content": FACE, "headers": {"X-Groups": "a=" + "b" * 129}}, "128"),
    ("/predict", {"content": FACE, "headers": {"X-Subject": "s" * 1025}}, "1024"),
    ("/predict", {"json": {"data": DATA, "groups": dict.fromkeys(range(17), "x")}}, "16"),
    ("/predict/batch", {"content": FACE}, "items"),
    ("/predict/batch", {"json": {"items": []}}, "at least 1"),
    ("/predict/batch", {"json": {"items": [""] * 257}}, "256"),
    ("/predict/batch", {"files": [("file", b"x")] * 2000}, "256"),
    ("/predict/batch", {"json": {"items": [DATA] * 2, "input_id": "a"}}, "its own"),
    ("/predict/batch", {"files": [("file", FACE)] * 3, "data": {"subject": ["a", "b"]}}, "each"),
    ("/predict/faces", {"content": b"hello"}, "picture"),
    ("/reference/adopt", {"json": {"sinse": "1h"}}, "sinse"),
    ("/nowhere", {}, "/docs.json"),
    ("/status", {}, "GET"),
]


@pytest.mark.parametrize(("path", "request_", "cause"), REFUSALS, ids=[r[2] for r in REFUSALS])
def test_a_mistake_gets_a_4xx_that_names_it(server, path, request_, cause):
    response = server.http.post(path, **request_)
    assert 400 <= response.status_code < 500
    assert cause in Failure.model_validate_json(response.content).error.message


def test_a_declared_size_over_the_limit_is_refused_before_any_body_is_sent(server):
    with server.connect() as connection:
        size = DEFAULTS.upload_bytes + 1
        connection.sendall(
            b"POST /predict HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n" % size
        )
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_a_chunked_body_is_refused_as_it_passes_the_limit(server):
    chunks = [bytes(limits.MEBIBYTE)] * (DEFAULTS.table_bytes // limits.MEBIBYTE + 1)
    assert server.http.post("/feedback", content=iter(chunks)).status_code == 413


def test_a_caller_that_leaves_midway_harms_nobody(server):
    with server.connect() as connection:
        connection.sendall(b"POST /predict HTTP/1.1\r\nHost: x\r\nContent-Length: 900\r\n\r\nabc")
    wait_for(lambda: server.total("evenhand_http_request_duration_seconds_count", status="408"))
    assert server.http.post("/predict", content=FACE).is_success


def test_no_url_is_fetched(server):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/a.jpg"
        for request in (
            {"content": url},
            {"json": {"data": url}},
            {"files": {"file": (None, url)}},
        ):
            assert server.http.post("/predict", **request).is_client_error
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_refused_inputs_are_counted_in_their_group(server):
    for body in (b"junk", b'{"data": "%"}'):
        server.http.post("/predict", content=body, headers={"X-Groups": "camera=broken"})
    wait_for(lambda: server.total("evenhand_group_unusable_inputs_total", group="broken") == 2)


def test_unknown_paths_add_no_series(server):
    def series():
        lines = server.http.get("/metrics").text.splitlines()
        return sum('status="404"' in line for line in lines)

    server.http.get("/first")
    before = wait_for(series)
    for number in range(200):
        server.http.get(f"/unknown/{number}")
    assert series() == before


PIECES = [b"--b", b"\r\n", b"--", b'Content-Disposition: form-data; name="file"', b"{", b"}", b'"']
PIECES += [b'Content-Disposition: form-data; name="groups"', b'"items":[', b'"data":"', b"\\ud800"]


@settings(max_examples=400, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from(PIECES) | st.binary(max_size=4), max_size=20).map(b"".join),
    st.sampled_from([b"multipart/form-data; boundary=b", b"multipart/", b"application/json"]),
    st.booleans(),
)
def test_any_body_is_read_or_refused(body, content_type, text):
    uploads, headers = UploadParser(text=text), {b"content-type": content_type}
    with contextlib.suppress(BadInput):
        assert isinstance(uploads.parse_one(body, headers, InputContext()).data, bytes)
    with contextlib.suppress(BadInput):
        assert 1 <= len(uploads.parse_batch(body, headers, InputContext())) <= MAX_BATCH_ITEMS
