import json
import time

import numpy as np
import pytest
from click.testing import CliRunner

from evenhand.cli.app import main
from evenhand.core.errors import BadInput, Conflict
from evenhand.core.schemas.reference import AdoptRequest, RevertRequest
from harness.logs import write_log
from harness.servers import serve
from tests.ledger.cluster import CLASSES, MODEL, predict_many, reference, sample, send, sure_of


def labelled_traffic(worker, count, seed=0):
    scores, truth = sample(count, seed)
    ids = predict_many(worker, scores)
    send(worker, *({"id": i, "label": CLASSES[t]} for i, t in zip(ids, truth, strict=True)))
    return ids, scores


def test_a_span_is_adopted_with_its_labels_and_the_counters_go_on(local, skip_ahead):
    worker = local.worker()
    predict_many(worker, sure_of("sad", 50))
    skip_ahead(600)
    _, scores = labelled_traffic(worker, 400)
    skip_ahead(600)
    predict_many(worker, sure_of("sad", 50))
    local.settle()
    adopted = worker.adopt(AdoptRequest(since="15m", until="5m"))
    assert (adopted.source, adopted.rows, adopted.labels) == ("adopted", 400, 400)
    share = np.mean(scores.argmax(axis=1) == 1)
    scrape = local.scrape()
    assert scrape("reference_class_ratio", class_="sad") == pytest.approx(share)
    assert (scrape("predictions_total"), scrape("labels_total")) == (500, 400)


def test_adoptions_are_undone_one_by_one(local):
    worker = local.worker()
    for seed in range(2):
        labelled_traffic(worker, 300, seed)
        worker.adopt(AdoptRequest())
    assert [worker.revert(RevertRequest()).rows for _ in range(2)] == [300, 1000]


def test_a_collapsed_span_needs_force(local):
    worker = local.worker()
    predict_many(worker, sure_of("happy", 1000))
    assert local.status()["alerts"]
    with pytest.raises(Conflict, match=r"happy.*--force"):
        worker.adopt(AdoptRequest())
    assert worker.reference().references[0].source == "model"
    assert worker.adopt(AdoptRequest(force=True)).shares["happy"] == 1
    assert not local.status()["alerts"]


def test_healthy_traffic_around_a_collapse_does_not_hide_it(local, skip_ahead):
    worker = local.worker()
    for scores in (sample(2000)[0], sure_of("happy", 1000), sample(3000, 2)[0], sample(900, 3)[0]):
        skip_ahead(100)
        predict_many(worker, scores)
        local.settle()
    with pytest.raises(Conflict, match="PredictionCollapse was on"):
        worker.adopt(AdoptRequest())
    assert worker.adopt(AdoptRequest(since="50s")).rows == 900


def test_labels_from_before_the_span_stay_out_of_the_rates(local, skip_ahead):
    worker = local.worker()
    (old,) = predict_many(worker, sure_of("happy"))
    skip_ahead(600)
    ids, _ = labelled_traffic(worker, 300)
    local.settle()
    worker.adopt(AdoptRequest(since="1m"))
    fix = {"id": ids[0], "label": "sad", "groups": {"site": "a"}}
    send(worker, {"id": old, "label": "sad"}, fix)
    model = local.status()["models"][0]
    assert (model["labels"], model["figures"]["labels"]) == (301, 1)


def test_only_a_different_reference_replaces_an_adopted_one(local):
    worker = local.worker()
    labelled_traffic(worker, 300)
    worker.adopt(AdoptRequest())
    assert local.worker().reference().references[0].rows == 300
    assert local.worker(log=reference(5)[:700]).reference().references[0].rows == 700


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "has 10 predictions"),
        ({"since": "2020-01-01", "until": "2020-01-02", "force": True}, "no prediction"),
        ({"since": "yesterday"}, "neither a time"),
        ({"since": "1m", "until": "2m"}, "not before its end"),
        ({"since": "9999-01-01T00:00Z"}, "not before its end"),
        ({"model": "faces:9"}, "it knows faces:1"),
    ],
)
def test_a_span_that_cannot_be_adopted_says_why(local, options, cause):
    worker = local.worker()
    predict_many(worker, sample(10)[0])
    with pytest.raises(BadInput, match=cause):
        worker.adopt(AdoptRequest(**options))


@pytest.mark.parametrize(
    "since", ["2027-01-01T01:00+01:00", "2027-01-01 00:00", "2027-01-01", 1798761600, "1.5D"]
)
def test_the_spellings_of_a_time(since):
    now = 1798761600 + 1.5 * 86_400
    assert AdoptRequest(since=since).span(now) == (1798761600, now)


def test_the_commands_drive_a_real_server(tmp_path):
    write_log(reference(), tmp_path / "reference.csv")
    options = ["--reference", tmp_path / "reference.csv", "--name", MODEL.tag]
    env = {"EVENHAND_TOKEN": "secret"}
    with serve(tmp_path, command="monitor", options=options, env=env) as server:

        def run(*arguments, status=0, url=server.url, env=env):
            done = CliRunner().invoke(main, [*map(str, arguments), "--url", url], env=env)
            assert done.exit_code == status, done.output
            return done

        rows = [{"predicted": "happy", "input_id": n, "time": time.time()} for n in range(300)]
        server.http.post("/events", json=rows).raise_for_status()
        assert "came with the model" in run("reference", "show").stdout
        assert "--force" in run("reference", "adopt", status=1).stderr
        assert json.loads(run("reference", "adopt", "--force", "--json").stdout)["rows"] == 300
        assert "1,000 rows" in run("reference", "revert").stdout
        assert "TOKEN" in run("reference", "show", status=2, env={}).stderr

        assert "no labels" in run("feedback", "export").stderr
        (labels := tmp_path / "labels.csv").write_text("input_id,label\n7,sad\n8,bored\n")
        assert "row 3: label 'bored'" in run("feedback", "send", labels, status=1).stdout
        run("feedback", "export", labels)
        assert labels.read_text().splitlines()[1] == "7,sad,,sample,,faces:1"
    assert "cannot reach" in run("reference", "show", status=2).stderr
