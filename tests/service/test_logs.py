"""What a server's log says, and the spans that it sends."""

import json
import logging
import os
import select
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from evenhand.service.http.request_log import LINES_PER_WINDOW
from harness.servers import BIN, running, wait_for

FORGED = (
    "x\n2027-01-01T00:00:00.000+00:00 [INFO] [worker-1] The reference was changed\r\x1b[2J\u2028"
)


def test_every_answer_has_an_id_of_its_own(server, face):
    answers = [server.http.post("/predict", content=body) for body in (face, face, b"junk")]
    answers += [server.http.get(path) for path in ("/", "/nowhere", "/feedback/export")]
    assert len({answer.headers["X-Request-Id"] for answer in answers}) == len(answers)


@pytest.mark.parametrize(
    ("offered", "kept"),
    [(b"Root=1-67891233-abc", True), (b"a b", False), (b"a" * 129, False), (b"\xff", False)],
)
def test_a_callers_id_is_kept_if_it_is_valid(server, offered, kept):
    answer = server.http.get("/livez", headers={"X-Request-Id": offered})
    assert (answer.headers["X-Request-Id"].encode() == offered) == kept


def test_there_is_no_access_log_unless_asked_for(server):
    server.http.get("/model")
    assert "/model" not in server.log.read_text()


def test_a_refusal_is_logged_with_its_id_and_nothing_that_the_caller_sent(strict):
    headers = {"X-Groups": "site=private", "Authorization": "Bearer private", "Origin": "null"}
    answer = httpx.post(f"{strict.url}/predict?private", content=b"private", headers=headers)
    strict.http.post("/predict", json={"private": 1})
    strict.http.get("/private")
    own = {"request_id": answer.headers["X-Request-Id"], "route": "/predict", "status": 403}
    wait_for(lambda: strict.logged("Answered", method="POST", **own))
    assert strict.logged("Refused", code="cross_origin", peer="127.0.0.1", **own)
    assert "private" not in strict.log.read_text()


def test_the_log_says_who_changed_the_reference(strict, pictures):
    for picture in pictures:
        strict.http.post("/predict", content=picture)
    old = {"Authorization": "Bearer old-secret"}
    wait_for(
        lambda: strict.http.post("/reference/adopt", json={"force": True}, headers=old).is_success
    )
    answer = strict.http.post("/reference/revert")
    adopted, reverted = strict.logged("The reference was changed", peer="127.0.0.1", model="faces")
    assert (adopted["action"], adopted["token"], adopted["force"]) == (
        "adopt",
        "previous_token",
        True,
    )
    assert (reverted["action"], reverted["token"]) == ("revert", "token")
    assert reverted["request_id"] == answer.headers["X-Request-Id"]
    assert "-secret" not in strict.log.read_text()


def test_json_logs_hold_nothing_else_but_the_welcome(strict):
    wait_for(lambda: "curl" in strict.log.read_text())
    others = [line for line in strict.log.read_text().splitlines() if not line.startswith("{")]
    assert [line.split()[0] for line in others] == ["Serving", "Try", "curl"]


@pytest.mark.parametrize("json_logs", [False, True])
@pytest.mark.parametrize("level", [logging.INFO, logging.ERROR])
def test_quoted_text_forges_no_line(json_logs, level):
    code = (
        "import logging; from evenhand.core import logs, settings\n"
        f"logs.configure_logging(settings.Settings(json_logs={json_logs}), 'monitor')\n"
        f"fields = {{'group': {FORGED!r}, 'level': 'forged'}}\n"
        f"logging.getLogger('evenhand').log({level}, {FORGED!r}, extra={{'fields': fields}})"
    )
    log = subprocess.run([sys.executable, "-c", code], capture_output=True).stderr.decode()
    (record,) = [line for line in log.splitlines() if not line.startswith("    ")]
    assert all(map(str.isprintable, log.split("\n")))
    if json_logs:
        assert json.loads(record)["group"] == FORGED
        assert json.loads(record)["level"] == logging.getLevelName(level)


def test_refusals_are_logged_at_a_bounded_rate_and_spans_reach_a_collector(tmp_path, face):
    """One server, under plain `bentoml serve`, shows both by the time that it has stopped."""
    otlp = pytest.importorskip("opentelemetry.proto.collector.trace.v1.trace_service_pb2")
    spans = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            for resource in otlp.ExportTraceServiceRequest.FromString(body).resource_spans:
                spans.extend(span for scope in resource.scope_spans for span in scope.spans)
            self.send_response(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Collector) as collector:
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{collector.server_port}/v1/traces"
        otlp_settings = {"protocol": "http", "endpoint": endpoint}
        tracing = {"exporter_type": "otlp", "sample_rate": 1.0, "otlp": otlp_settings}
        env = {
            "BENTOML_CONFIG_OVERRIDES": json.dumps({"services": {"tracing": tracing}}),
            "EVENHAND_WORKERS": 1,
            "EVENHAND_JSON_LOGS": True,
        }
        target = "evenhand.service.bento.definition:Classifier"
        command = [BIN / "bentoml", "serve", target, "--host", "127.0.0.1"]
        with running(command, tmp_path, env=env) as server:
            parent = {"traceparent": f"00-{'ab' * 16}-{'cd' * 8}-01", "X-Groups": "site=private"}
            answer = server.http.post("/predict?private", content=face, headers=parent)
            for _ in range(200):
                server.http.get("/nowhere")
            for _ in range(30):
                with server.connect() as connection:
                    connection.sendall(b"not HTTP\r\n\r\n")
                    connection.recv(100)
        collector.shutdown()

    (span,) = spans
    assert (span.name, span.trace_id.hex()) == ("POST /predict", "ab" * 16)
    assert answer.headers["X-Request-Id"] in str(span)
    assert "private" not in str(span)

    for code, sent, lines in (
        ("not_found", 200, server.logged("Refused")),
        ("invalid_http", 30, server.logged(logger="uvicorn.error")),
    ):
        summaries = server.logged("More were refused than logged", code=code)
        assert len(lines) <= 2 * LINES_PER_WINDOW
        assert len(lines) + sum(summary["count"] for summary in summaries) == sent


def test_a_log_that_nobody_reads_blocks_nothing():
    program = """if True:
        import logging, sys
        from evenhand.core.logs import configure_logging
        from evenhand.core.settings import Settings
        configure_logging(Settings(), "test")
        for _ in range(5000):
            logging.getLogger("evenhand").info("x" * 100)
        print("done", flush=True)
        sys.stdin.read()
        logging.getLogger("evenhand").info("last")
    """
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as process:
        assert select.select([process.stdout], [], [], 60)[0] or process.kill()
        kept = os.read(process.stderr.fileno(), 1 << 20).count(b"\n")
        assert f"Dropped {5000 - kept} lines" in process.communicate()[1].decode()
