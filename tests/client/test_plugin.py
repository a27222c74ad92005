import enum
import json
import socket
import uuid
from contextlib import suppress

import bentoml
import numpy as np
import pytest

from evenhand import Client
from evenhand.plugin import sender
from harness.servers import BIN, running, serve, wait_for
from tests.client.stub import stub

PETS = ["cat", "dog", "fox"]
SCORES = {"score_cat": 0.25, "score_dog": 0.75, "score_fox": 0.0}
Pet = enum.Enum("Pet", {"DOG": "dog"})

SERVICE = """
import bentoml

@bentoml.service
class Pets:
    @bentoml.api
    def classify(self, site: str, scores: list[list[float]]) -> int:
        with bentoml.monitor("pets") as monitor:
            monitor.log("a private note", name="note", role="feature", data_type="numerical")
            monitor.log(site, name="site", role="feature", data_type="categorical")
            monitor.log_batch(scores, name="p", role="prediction", data_type="numerical_sequence")
        return len(scores)
"""


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(sender, "SEND_INTERVAL", 0.01)
    monkeypatch.setattr(sender, "_warned", {})


class Host:
    """Calls `bentoml.monitor()` as a service does."""

    def __init__(self, url, **options):
        self.arguments = uuid.uuid4().hex, "evenhand.plugin.Monitor", {"url": url, **options}

    def block(self):
        return bentoml.monitor(*self.arguments)

    def log(self, *columns):
        with self.block() as monitor:
            for value, name, role, *kind in columns:
                monitor.log(value, name, role, *kind or ["categorical"])

    def predict(self, name):
        self.log((name, "p", "prediction"))

    def close(self):
        with self.block() as monitor:
            monitor.close()


def received(server):
    rows = [row for body in server.bodies for row in json.loads(body)]
    return [{key: row[key] for key in row.keys() - {"id", "time"}} for row in rows]


@pytest.mark.parametrize(
    ("columns", "options", "row"),
    [
        ([("dog", "p", "prediction")], {}, {"predicted": "dog"}),
        ([(Pet.DOG, "p", "prediction")], {}, {"predicted": "dog"}),
        ([(np.array([1]), "p", "prediction")], {"classes": PETS}, {"predicted": "dog"}),
        ([(1, "p", "prediction")], {"classes": [1, 2]}, {"predicted": "1"}),
        ([(np.float32([[0.25, 0.75, 0]]), "p", "prediction")], {"classes": PETS}, SCORES),
        ([({"cat": 0.25, "dog": 0.75, "fox": 0}, "p", "prediction")], {}, SCORES),
        ([(value, name, "prediction") for name, value in SCORES.items()], {}, SCORES),
        (
            [(0.75, "p", "prediction")],
            {"classes": ["ham", "spam"]},
            {"score_ham": 0.25, "score_spam": 0.75},
        ),
        (
            [("dog", "p", "prediction"), (1.0, "confidence", "prediction"), (2, "y", "target")],
            {"classes": PETS},
            {"predicted": "dog", "label": "fox"},
        ),
        (
            [("dog", "p", "prediction"), ("because", "why", "prediction")],
            {"prediction": "p", "model": "pets", "version": 2},
            {"predicted": "dog", "model": "pets", "version": "2"},
        ),
        (
            [("dog", "p", "prediction"), ("f", "sex", "feature"), (7, "x", "feature", "numerical")],
            {},
            {"predicted": "dog", "group_sex": "f"},
        ),
        (
            [("dog", "p", "prediction"), ("f", "sex", "feature"), (7, "subject", "feature")],
            {"groups": []},
            {"predicted": "dog", "subject": "7"},
        ),
    ],
)
def test_logged_columns_become_the_log_format(columns, options, row):
    with stub() as server:
        host = Host(server.url, **options)
        host.log(*columns)
        host.close()
    assert received(server) == [row]


def test_an_array_that_the_service_reuses_is_copied():
    with stub() as server:
        host, scores = Host(server.url, classes=PETS), np.array([[0.25, 0.75, 0]] * 2)
        with host.block() as monitor:
            monitor.log_batch(scores, "p", "prediction", "numerical_sequence")
            scores[:] = 0
        host.close()
    assert received(server) == [SCORES] * 2


def test_mistakes_in_a_block_are_explained_and_spare_the_next(caplog):
    with stub() as server:
        host = Host(server.url)
        host.log()
        host.predict([0.5, 0.5])
        wait_for(lambda: "has 2 scores, and the option `classes` names 0" in caplog.text)
        host.predict("\ud800")
        wait_for(lambda: "1 predictions are dropped" in caplog.text)
        with host.block() as monitor:
            monitor.log_batch(7, "p", "prediction", "categorical")
        with suppress(KeyError), host.block() as monitor:
            monitor.log("cat", "p", "prediction", "categorical")
            raise KeyError
        host.predict("dog")
        host.close()
    assert received(server) == [{"predicted": "dog"}]


@pytest.mark.parametrize("options", [{"queue_bytes": "many"}, {"url": "nowhere"}])
def test_bad_options_leave_the_service_running(options, caplog):
    with stub() as server:
        Host(**{"url": server.url} | options).predict("dog")
        wait_for(lambda: "nothing is sent" in caplog.text)
    assert not server.bodies


def test_a_stalled_monitor_holds_up_no_request_and_the_oldest_rows_make_room(caplog):
    with stub("stall") as server:
        host = Host(server.url, queue_bytes=10 * (sender.COLUMN_BYTES + sender.VALUE_BYTES))
        host.predict("first")
        wait_for(lambda: server.bodies)
        for number in range(100):
            host.predict(f"n{number}")
        assert len(server.bodies) == 1
        server.release()
        wait_for(lambda: len(server.bodies) == 3)
    assert server.bodies[0] == server.bodies[1], "a repeat has the same id"
    assert [row["predicted"] for row in received(server)[2:]] == [f"n{n}" for n in range(90, 100)]
    assert caplog.text.count("the queue is full") == 1


def test_rows_wait_for_a_monitor_that_starts_late(caplog):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        Host(f"http://127.0.0.1:{port}").predict("dog")
        wait_for(lambda: "cannot reach" in caplog.text)
    with stub(401, 503, port=port) as server:
        wait_for(lambda: len(server.bodies) == 3)
    assert received(server) == [{"predicted": "dog"}] * 3


def test_an_unchanged_bentoml_service_gets_an_alert_and_loses_nothing_when_it_stops(tmp_path):
    healthy = (0.1 + 0.7 * np.eye(3)).tolist() * 200
    lines = [f"{PETS[np.argmax(row)]},{row[0]},{row[1]},{row[2]}" for row in healthy]
    reference = tmp_path / "reference.csv"
    reference.write_text("\n".join(["label,score_cat,score_dog,score_fox", *lines]))
    (tmp_path / "service.py").write_text(SERVICE)
    with (
        serve(tmp_path / "m", command="monitor", options=["--reference", reference]) as monitor,
        Client(monitor.url) as client,
    ):
        options = {"url": monitor.url, "classes": PETS}
        plugin = {"monitoring": {"type": "evenhand.plugin.Monitor", "options": options}}
        env = {"BENTOML_CONFIG_OVERRIDES": json.dumps({"services": plugin})}
        command = [BIN / "bentoml", "serve", "service:Pets", "--host", "127.0.0.1"]
        with running(command, tmp_path, env=env) as host:
            for site, scores in [("lobby", healthy), ("gate", healthy[:1] * 2000)]:
                host.http.post("/classify", json={"site": site, "scores": scores})
            wait_for(lambda: "PredictionCollapse" in {a.alert for a in client.status().alerts})
            assert host.http.post("/classify", json={"site": "x", "scores": healthy}).json() == 600
        assert wait_for(lambda: client.status().models[0].predictions == 3200)
        groups = client.status().models[0].figures.attributes
        assert {name: set(of.groups) for name, of in groups.items()} == {
            "site": {"lobby", "gate", "x"}
        }
