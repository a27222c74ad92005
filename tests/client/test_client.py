"""Both clients against a real server."""

import asyncio
import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import evenhand
from evenhand import AsyncClient, Client, ClientError, Item
from evenhand.client import answers
from harness.servers import serve, wait_for
from tests.client.stub import stub

FACE = Path(evenhand.__file__).parent / "service" / "sample.png"
TOKEN = "a-token-for-this-test"


class Awaited:
    """Runs the asynchronous client's coroutines, so that one test serves both clients."""

    def __init__(self, client, runner):
        self.client, self.runner = client, runner

    def __getattr__(self, name):
        return lambda *args, **kwargs: self.runner.run(getattr(self.client, name)(*args, **kwargs))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("client"), workers=1, env={"EVENHAND_TOKEN": TOKEN}) as one:
        yield one


@pytest.fixture(params=["blocking", "asynchronous"])
def client(request, server):
    if request.param == "blocking":
        with Client(server.url, token=TOKEN) as blocking:
            yield blocking
    else:
        with asyncio.Runner() as runner:
            awaited = Awaited(AsyncClient(server.url, token=TOKEN), runner)
            yield awaited
            awaited.aclose()


def groups_of(client, attribute):
    models = client.status().models
    found = models[0].figures.attributes.get(attribute) if models else None
    return found.groups if found else {}


def test_a_file_gives_one_answer_however_it_is_given(client):
    content = FACE.read_bytes()
    found = [client.predict(file) for file in (FACE, content, io.BytesIO(content))]
    assert found[0].scores == found[1].scores == found[2].scores
    assert list(found[0].scores) == client.model().classes
    assert found[0].confidence == found[0].scores[found[0].label]
    assert len({answer.id for answer in found}) == 3


@pytest.mark.parametrize("group", ["lobby", "paris, texas", "a=b", "zürich", "two\nlines", 7])
def test_any_group_arrives_as_it_was_given(client, group):
    client.predict(FACE, groups={"site": group}, subject="José")
    wait_for(lambda: " ".join(str(group).split()) in groups_of(client, "site"))


def test_a_batch_has_a_failure_in_the_place_of_a_bad_item(client):
    first, bad, last = client.predict_batch([FACE, b"junk", Item(FACE, input_id=7)], subject=1)
    assert isinstance(bad, answers.Failure)
    assert bad.error.code == "unreadable"
    assert first.label == last.label


def test_a_photo_without_faces_gives_an_empty_list(client):
    Image.new("RGB", (320, 240), "grey").save(photo := io.BytesIO(), "PNG")
    assert client.predict_faces(photo.getvalue()) == []


def test_a_probe_is_answered_and_counted_but_not_monitored(client):
    def opted_out():
        models = client.status().models
        return models[0].coverage.left_out.get("opted_out", 0) if models else 0

    before, name = opted_out(), type(client).__name__.lower()
    probes = [
        client.predict(FACE, groups={name: "probe"}, record=False),
        client.predict(FACE, groups={name: "probe, as JSON"}, record=False),
        *client.predict_batch([FACE, FACE], groups={name: "probe"}, record=False),
        *client.predict_faces(FACE, groups={name: "probe"}, record=False),
    ]
    assert [probe.recorded for probe in probes] == [False] * 5
    assert client.feedback(probes[0].id, "sad").unknown == 1
    kept = client.predict(FACE, groups={name: "visitor"})
    assert (kept.recorded, kept.label) == (True, probes[0].label)
    wait_for(lambda: opted_out() == before + 5)
    assert set(wait_for(lambda: groups_of(client, name))) <= {"visitor", "unknown"}


def test_labels_reach_the_figures_and_the_export(client):
    key = f"{type(client).__name__}/a.jpg"
    answer = client.predict(FACE, input_id=key)
    assert client.feedback(answer.id, "sad", groups={"door": key}).accepted == 1
    group = wait_for(lambda: groups_of(client, "door").get(key.lower()))
    assert group.error.estimate == (answer.label != "sad")
    assert f"{key},sad".encode() in client.export_feedback()

    result = client.feedback_batch([{"id": answer.id, "label": label} for label in ("sad", "x")])
    assert (result.accepted, [refusal.row for refusal in result.refusals]) == (1, [2])
    assert client.feedback_batch(f"id;label\n{answer.id};Sad\n".encode()).accepted == 1


def test_events_may_hold_numpy_values(client):
    classes = client.model().classes
    row = dict(zip(classes, np.full(len(classes), 1 / len(classes), np.float32), strict=True))
    result = client.events(iter([{"scores": row}, {"predicted": "no such class"}]))
    assert (result.accepted, result.refused) == (1, 1)
    assert "evenhand_predictions_total" in client.metrics()


def test_the_reference_is_shown_and_a_refusal_keeps_its_status(client):
    assert client.reference().references[0].source == "model"
    with pytest.raises(ClientError) as refusal:
        client.revert_reference()
    assert refusal.value.status == 409
    with pytest.raises(ClientError) as refusal:
        client.adopt_reference("whenever")
    assert refusal.value.status == 400


def test_a_name_in_place_of_a_path_is_explained(client):
    with pytest.raises(ClientError, match=r"pathlib\.Path"):
        client.predict(str(FACE))
    with pytest.raises(TypeError, match=r"pathlib\.Path"):
        client.events("today.csv")


def test_the_address_and_the_token_come_from_the_environment(server, monkeypatch):
    monkeypatch.setenv("EVENHAND_URL", server.url)
    monkeypatch.setenv("EVENHAND_TOKEN", f"{TOKEN}\n")
    with Client() as client:
        assert client.status().verdict
    with Client(token="") as client, pytest.raises(ClientError) as refusal:
        client.status()
    assert (refusal.value.status, refusal.value.code) == (401, "token_needed")


def test_each_answer_is_the_schema_that_the_server_documents(server):
    served = server.http.get("/docs.json").json()["components"]["schemas"]
    for name in set(answers.__all__) - {"Answer"}:
        fields = {field.alias or key for key, field in getattr(answers, name).model_fields.items()}
        assert fields == served[name]["properties"].keys(), name
    assert served["ModelSummary"]["properties"]["input"]["discriminator"]["propertyName"] == "kind"
    assert "PredictionCollapse" in served["Alert"]["properties"]["alert"]["enum"]
    assert served["Alert"]["properties"]["severity"]["enum"] == ["critical", "warning", "info"]


def test_a_newer_servers_fields_and_alerts_are_kept():
    alert = {"alert": "NewKind", "severity": "notice", "row": 1, "message": "", "onset": 7}
    status = {"state": "paused", "verdict": "", "alerts": [alert], "models": [], "coverage": 0.5}
    with stub(then=status) as newer, Client(newer.url) as client:
        found = client.status()
    assert (found.state, found.coverage) == ("paused", 0.5)
    assert (found.alerts[0].alert, found.alerts[0].onset) == ("NewKind", 7)


def test_it_works_beside_the_callers_own_modules_of_the_same_names(server, tmp_path):
    for name in ("service", "training", "monitoring"):
        (tmp_path / f"{name}.py").write_text(f"raise SystemExit('{name} was imported')")
    program = (
        "import evenhand; evenhand.plugin.Monitor; evenhand.AsyncClient;"
        f"print(evenhand.Client({server.url!r}, token={TOKEN!r}).status().models[0].model)"
    )
    ran = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert ran.stdout == b"faces\n", ran.stderr


def test_data_frames_and_timestamps_are_sent_as_they_are(server):
    times = pd.date_range(end=pd.Timestamp.now("Europe/Paris"), periods=3, freq="s")
    ids, sites = ["f0", "f1", "f2"], pd.Categorical(["frames", None, "frames"])
    frame = pd.DataFrame({"id": ids, "time": times, "predicted": "sad", "group_kind": sites})
    with Client(server.url, token=TOKEN) as client:
        assert client.events(frame).accepted == 3
        records = frame.assign(id=["g0", "g1", "g2"], time=[times[0], pd.NaT, times[2]])
        assert client.events(records.to_dict("records")).accepted == 3
        wait_for(lambda: "frames" in groups_of(client, "kind"))
        labels = pd.DataFrame({"label": "sad"}, index=pd.Index(ids, name="id"))
        assert client.feedback_batch(labels).accepted == 3


def test_a_monitor_takes_events_and_labels_under_the_users_own_names(tmp_path):
    loans = pd.DataFrame({"loan": range(200), "p": [0.05, 0.3] * 100, "bad": [False, True] * 100})
    loans.to_csv(reference := tmp_path / "reference.csv", index=False)
    names = (f"--column={pair}" for pair in ("id=loan", "score=p", "label=bad"))
    options = "--reference", reference, "--threshold", "0.2", *names
    with (
        serve(tmp_path, command="monitor", options=options) as server,
        Client(server.url) as client,
    ):
        assert client.events(loans[["loan", "p"]]).accepted == 200
        wait_for(lambda: client.status().models[0].predictions == 200)
        assert client.feedback_batch(loans[:100][["loan", "bad"]]).accepted == 100
        assert client.feedback_batch(loans[100:].to_csv(index=False).encode()).accepted == 100
        wait_for(lambda: client.status().models[0].labels == 200)
        assert client.status().models[0].figures.accuracy.estimate == 1
