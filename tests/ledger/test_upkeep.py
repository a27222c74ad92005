"""The `ledger` commands, and what else a year of running brings, against real servers."""

import csv
import io
import json
import shutil
import signal
import sqlite3
import subprocess
import threading
import zlib
from contextlib import closing

import psutil
import pytest

from evenhand.core.errors import BadInput
from evenhand.core.settings import Settings
from evenhand.monitoring.ledger import watchdog
from evenhand.monitoring.ledger.ids import IdSigner, input_keys
from evenhand.monitoring.ledger.layout import for_model
from evenhand.monitoring.upkeep.backup import back_up
from evenhand.monitoring.upkeep.erase import erase
from evenhand.monitoring.worker.context import InputContext
from evenhand.monitoring.worker.recorder import Recorder
from evenhand.service.bento.welcome import SAMPLE
from harness.logs import write_log
from harness.servers import BIN, environment, running, serve, wait_for
from tests.ledger.cluster import MODEL, exported, predict, reference, sample, send, until

FACE = SAMPLE.read_bytes()


def ledger(folder, *arguments, status=0):
    command = [BIN / "evenhand", "ledger", *map(str, arguments), "--json"]
    done = subprocess.run(command, env=environment(folder), capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout) if status < 2 else done.stderr


def labelled(server, input_id, subject=None):
    headers = {"X-Input-Id": input_id} | ({"X-Subject": subject} if subject else {})
    id_ = server.http.post("/predict", content=FACE, headers=headers).json()["id"]
    assert server.http.post("/feedback", json={"id": id_, "label": "sad"}).json()["accepted"]
    return id_


def paths(server):
    return {
        row["path"] for row in csv.DictReader(io.StringIO(server.http.get("/feedback/export").text))
    }


def holders(state, *keys):
    """The files that hold a key, also in the ledger's compressed texts."""
    found = {file.name: file.read_bytes() for file in state.rglob("*") if file.is_file()}
    for path in state.rglob("ledger.sqlite"):
        with closing(sqlite3.connect(path)) as database:
            texts = database.execute("SELECT texts FROM chunks")
            found["chunks"] = b"".join(zlib.decompress(text) for (text,) in texts)
    return [name for name, content in found.items() if any(key in content for key in keys)]


def test_a_backup_under_load_restores_with_exact_counts(tmp_path):
    done, stop = [], threading.Event()
    with serve(tmp_path) as server:

        def load():
            while not stop.is_set():
                done.append(labelled(server, f"in{len(done)}"))

        (thread := threading.Thread(target=load)).start()
        try:
            wait_for(lambda: len(done) > 200)
            before = len(done)
            (held,) = ledger(tmp_path, "backup", tmp_path / "copy" / "state")["ledgers"]
            assert ledger(tmp_path, "check")["passed"]
        finally:
            stop.set()
            thread.join()
        assert "exists" in ledger(tmp_path, "backup", tmp_path / "copy" / "state", status=2)
    assert before <= held["labels"] < len(done)

    with serve(tmp_path / "copy", workers=1) as server:
        wait_for(lambda: server.total("evenhand_predictions_total") == held["predictions"])
        waiting = server.total("evenhand_pending_labels")
        assert server.total("evenhand_labels_total") + waiting == held["labels"]
        assert server.total("evenhand_ledger_losses_total") == 0
        assert paths(server) >= {f"in{n}" for n in range(before)}
        result = server.http.post(
            "/feedback", json=[{"id": i, "label": "sad"} for i in done]
        ).json()
        assert result["accepted"] == held["predictions"]
        assert result["expired"] == len(done) - held["predictions"]


def test_an_erased_key_is_in_no_file(tmp_path):
    state = tmp_path / "state"
    with serve(tmp_path) as server:
        ids = [labelled(server, f"photo-{n}-of-{who}", who) for n in range(20) for who in "abc"]
        server.http.post("/feedback", json={"input_id": "never-came", "label": "sad"})
        server.http.post("/reference/adopt", json={"since": "1h", "force": True}).raise_for_status()
        labelled(server, "photo-20-of-a", "a")
        hashed = IdSigner([(state / "secret").read_bytes()]).subject("a")
        keys = b"-of-a", b"%016x" % hashed, hashed.to_bytes(8, "little"), b"photo-3-of-b"
        keys += (input_keys(["never-came"]).astype(">i8").tobytes(),)
        assert all(wait_for(lambda key=key: holders(state, key)) for key in keys)

        options = "--subject", "a", "--input-id", "photo-3-of-b", "--input-id", "never-came"
        assert ledger(tmp_path, "erase", *options) == {"predictions": 22, "labels": 23}
        assert holders(state, *keys) == []
        assert len(paths(server)) == 39
        again = {"input_id": "photo-1-of-a", "label": "sad"}
        assert server.http.post("/feedback", json=again).json()["accepted"] == 0
        labelled(server, "last-of-c", "c")
        for process in [
            *psutil.Process(server.process.pid).children(recursive=True)[::-1],
            server.process,
        ]:
            process.kill()

    assert ledger(tmp_path, "erase", "--subject", "c")["predictions"] == 21
    assert holders(state, b"-of-c") == []
    with serve(tmp_path, workers=1) as server:
        assert len(paths(server)) == 19
        result = server.http.post("/feedback", json=[{"id": i, "label": "sad"} for i in ids]).json()
        assert (result["accepted"], result["expired"]) == (19, 41)
        assert server.total("evenhand_ledger_losses_total") == 0
        assert server.total("evenhand_predictions_total") == 62


def test_backup_and_erase_go_through_redis_too(redis_server, open_cluster):
    cluster = open_cluster(redis_server.url)
    replica = cluster.worker()
    cluster.settle()
    ids = [predict(replica, subject=who, input_id=f"photo-of-{who}") for who in ("e\u0308", "b")]
    send(replica, *({"id": id_, "label": "sad"} for id_ in ids))
    (held,) = back_up(cluster.folder / "state", cluster.folder / "copy", cluster.settings).ledgers
    assert (held.predictions, held.labels) == (2, 2)
    with pytest.raises(BadInput, match="the monitor's state folder"):
        erase(cluster.folder / "0", cluster.settings, subjects=["a"], input_ids=[])
    erased = erase(cluster.folder / "state", cluster.settings, subjects=["ë"], input_ids=[])
    assert (erased.predictions, erased.labels) == (1, 1)
    assert [row["path"] for row in exported(replica)] == ["photo-of-b"]


def test_a_state_folder_that_is_deleted_while_serving_is_put_back(tmp_path):
    with serve(tmp_path) as server:
        first = labelled(server, "first")
        wait_for(lambda: server.total("evenhand_labels_total") == 1)
        shutil.rmtree(tmp_path / "state")
        wait_for(lambda: "written anew" in server.log.read_text())
        wait_for(lambda: server.http.post("/predict", content=FACE).json()["recorded"])
        wait_for(lambda: "first" in server.http.get("/feedback/export").text)
        token = server.token
    with serve(tmp_path, workers=1) as server:
        assert server.token == token
        assert server.http.post("/feedback", json={"id": first, "label": "fear"}).json()["accepted"]
        assert server.total("evenhand_predictions_total") == 2


def test_a_stopped_monitor_is_replaced(tmp_path, monkeypatch, caplog):
    def monitors():
        return [p for p in psutil.Process().children() if watchdog.DAEMON in p.cmdline()]

    with closing(Recorder(Settings(state=tmp_path))) as worker:
        worker.register(MODEL, reference())
        first = predict(worker, input_id="a")
        until(lambda: worker._client.snapshot().models())
        (stopped,) = monitors()
        stopped.send_signal(signal.SIGSTOP)
        worker._supervisor._watchdog._waited = watchdog.PATIENCE_SECONDS
        until(lambda: not stopped.is_running())
        assert "has hung" in caplog.text
        send(worker, {"id": first, "label": "sad"})
        until(
            lambda: (
                b'labels_total{model="faces",version="1",class="sad"} 1'
                in worker.metrics(groups=True)
            )
        )


def test_a_lower_limit_frees_the_disk(open_cluster, tmp_path):
    with open_cluster(ledger_bytes=64 << 20) as cluster:
        worker = cluster.worker()
        for step in range(10):
            contexts = [InputContext(input_id=f"{step}/{n}") for n in range(10_000)]
            last = worker.record(MODEL, contexts, sample(10_000, step)[0]).ids[-1]
            cluster.settle()
    assert cluster.state.database.stat().st_size > 6 << 20
    cluster = open_cluster(ledger_bytes=2 << 20)
    assert send(cluster.worker(), {"id": last, "label": "sad"}).accepted == 1
    assert cluster.state.database.stat().st_size <= 2.1 * (1 << 20)
    assert cluster.scrape()("ledger_losses_total") == 0


def test_models_with_other_names_keep_apart_in_the_default_folder(tmp_path):
    write_log(reference(), log := tmp_path / "reference.csv")
    env = {"HOME": tmp_path, "EVENHAND_STATE": ""}
    root = tmp_path / ".local" / "state" / "evenhand"

    def monitor(name):
        command = [BIN / "evenhand", "monitor", "--reference", log, "--name", name]
        return running(command, tmp_path, env=env | {"EVENHAND_TOKEN": "t"})

    with monitor("cats:1") as cats, monitor("../dogs:1") as dogs:
        for server, label in ((cats, "sad"), (dogs, "happy")):
            server.http.post("/events", json={"input_id": "a.jpg", "predicted": "sad"})
            server.http.post("/feedback", json={"input_id": "a.jpg", "label": label})
        for server, row in ((cats, "a.jpg,sad"), (dogs, "a.jpg,happy")):
            (found,) = server.http.get("/feedback/export").text.splitlines()[1:]
            assert found.startswith(row)
    assert ledger(tmp_path, "erase", "--state", root, "--input-id", "a.jpg")["labels"] == 2


def test_a_folder_from_before_keeps_its_models(local, monkeypatch):
    local.worker()
    local.settle()
    settings = Settings.model_construct(set(), state=local.state.path)
    assert for_model(settings, "other").state == local.state.path / "model-other"
    assert for_model(settings, MODEL.name).state == local.state.path


def test_the_log_says_when_an_alert_turns_on_and_off(local, caplog):
    caplog.set_level("INFO")
    worker = local.worker()
    scores = sample(6000)[0]
    for rows in (scores[scores.argmax(axis=1) == 0][:400], scores):
        worker.record(MODEL, [InputContext((("ward", "oncology"),))] * len(rows), rows)
        local.settle()
    said = [r.fields["state"] for r in caplog.records if r.message.startswith("PredictionCollapse")]
    assert said == ["on", "on", "off", "off"]
    assert "oncology" not in caplog.text
