"""Real Prometheus and Alertmanager on the project's own configuration, all on loopback."""

import json
import re
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from shutil import which

import httpx
import yaml

from evenhand.core.local_tokens import READ_TOKEN_FILE
from harness.paths import ROOT
from harness.programs import installed
from harness.servers import free_port, wait_for

CONFIGURATION = ROOT / "monitoring" / "prometheus"
ALERTMANAGER = which("prometheus-alertmanager") or "alertmanager"
DEPLOYMENT = {"cluster": "test", "namespace": "shop"}
WAITS = re.compile(r"^(for|keep_firing_for|interval|(scrape|group)_interval|group_wait)$")


@dataclass
class Prometheus:
    """A client of a running Prometheus."""

    http: httpx.Client

    def get(self, path, **parameters):
        reply = self.http.get(f"/api/v1/{path}", params=parameters).json()
        assert reply["status"] == "success", reply
        return reply["data"]

    def query(self, expression, **parameters):
        return self.get("query", query=expression, **parameters)["result"]

    def firing(self):
        return [alert for alert in self.get("alerts")["alerts"] if alert["state"] == "firing"]


@dataclass
class Alertmanager:
    """A client of a running Alertmanager, and the notifications that it has sent."""

    http: httpx.Client
    notifications: list
    """The webhook's bodies, each with the `time.monotonic()` of its arrival as `time`."""

    def sent(self, receiver, status="firing"):
        wanted = (receiver, status)
        return [each for each in self.notifications if (each["receiver"], each["status"]) == wanted]


def address(url):
    return httpx.URL(url).netloc.decode()


def promtool(*arguments):
    result = subprocess.run([installed("promtool"), *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def read(name, *, speed=1):
    """A file of the configuration, with every wait `speed` times shorter."""

    def shortened(node, key=""):
        if isinstance(node, dict):
            return {name: shortened(value, name) for name, value in node.items()}
        if isinstance(node, list):
            return [shortened(value) for value in node]
        if WAITS.match(key):
            return f"{round(int(node[:-1]) * {'s': 1000, 'm': 60_000}[node[-1]] / speed)}ms"
        return node

    return shortened(yaml.safe_load((CONFIGURATION / name).read_text()))


def rules():
    """Every recording and alerting rule, with those that others read first."""
    files = [f"rules/{name}.yml" for name in ("recording", "model", "service")]
    return [rule for file in files for group in read(file)["groups"] for rule in group["rules"]]


def write(path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump(document))
    return path


@contextmanager
def daemon(arguments, folder, *, port=None):
    """Run Prometheus or Alertmanager on a free port, and give an HTTP client once it is ready."""
    installed(arguments[0])
    listen = f"127.0.0.1:{port or free_port()}"
    log = folder / f"{Path(arguments[0]).name}.log"
    with (
        log.open("wb") as output,
        subprocess.Popen([*arguments, f"--web.listen-address={listen}"], stderr=output) as process,
        httpx.Client(base_url=f"http://{listen}", timeout=60) as http,
    ):

        def ready():
            assert process.poll() is None, log.read_text()
            with suppress(httpx.TransportError):
                return http.get("/-/ready").is_success

        try:
            wait_for(ready)
            yield http
        finally:
            process.kill()


@contextmanager
def prometheus(folder, urls, *, token=None, notify=None, speed=1):
    """Scrapes `urls` as the job `evenhand`, and tells the Alertmanager `notify`.

    Without a `token`, it sends the read token of a server that has made one under `folder`.
    """
    for file in CONFIGURATION.glob("rules/*.yml"):
        write(folder / "rules" / file.name, read(f"rules/{file.name}", speed=speed))
    configuration = read("prometheus.yml", speed=speed)
    (job,) = configuration["scrape_configs"]
    job["static_configs"] = [{"targets": [address(url) for url in urls], "labels": DEPLOYMENT}]
    if token:
        job["authorization"] = {"credentials": token}
    elif (stored := folder / "state" / READ_TOKEN_FILE).exists():
        job["authorization"] = {"credentials_file": str(stored)}
    (alerting,) = configuration["alerting"]["alertmanagers"]
    alerting["static_configs"] = [{"targets": [address(notify.http.base_url)] if notify else []}]
    arguments = [
        "prometheus",
        f"--config.file={write(folder / 'prometheus.yml', configuration)}",
        f"--storage.tsdb.path={folder / 'tsdb'}",
    ]
    with daemon(arguments, folder) as http:
        yield Prometheus(http)


@contextmanager
def alertmanager(folder, *, speed=1):
    """Every receiver is given a webhook that keeps what it is sent."""
    notifications = []

    class Webhook(BaseHTTPRequestHandler):
        """Keeps each notification."""

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            notifications.append(body | {"time": time.monotonic()})
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ExitStack() as stack:
        webhook = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Webhook))
        threading.Thread(target=webhook.serve_forever, daemon=True).start()
        stack.callback(webhook.shutdown)
        configuration = read("alertmanager.yml", speed=speed)
        for receiver in configuration["receivers"]:
            receiver["webhook_configs"] = [{"url": f"http://127.0.0.1:{webhook.server_port}/"}]
        arguments = [
            ALERTMANAGER,
            f"--config.file={write(folder / 'alertmanager.yml', configuration)}",
            f"--storage.path={folder / 'alertmanager'}",
            "--cluster.listen-address=",
        ]
        yield Alertmanager(stack.enter_context(daemon(arguments, folder)), notifications)
