"""The contract that both transports keep: one folder, and replicas with Redis."""

import csv
import io
import random
import time
from collections import Counter

import orjson
import pytest

from evenhand.core.errors import Conflict, Unavailable
from evenhand.core.schemas.reference import AdoptRequest, RevertRequest
from evenhand.monitoring.worker.context import InputContext
from tests.ledger.sites import (
    CLASSES,
    MODEL,
    NEXT,
    predict,
    predict_many,
    sample,
    send,
    sure_of,
    until,
)


def test_counters_start_at_zero(site):
    site.worker()
    scrape = site.scrape()
    for name in ("predictions_total", "labels_total", "errors_total", "reports_total"):
        found = scrape.find(name, model="faces", version="1")
        assert {s.labels["class"]: s.value for s in found} == dict.fromkeys(CLASSES, 0)
    assert scrape("reference_class_ratio") == pytest.approx(1)
    assert scrape("alert_state", state="insufficient") == 7
    assert site.status()["state"] == "insufficient"


def test_totals_are_exact_whatever_the_order_and_however_often_the_monitor_crashes(site):
    dice, workers = random.Random(0), [site.worker() for _ in range(3)]
    said, labels = {}, {}
    for step in range(300):
        worker = dice.choice(workers)
        if step % 60 == 59:
            site.restart(crash=step % 120 == 59)
        elif said and dice.random() < 0.5:
            id_ = dice.choice(list(said))
            label = labels.setdefault(id_, dice.choice(CLASSES))
            assert send(worker, {"id": id_, "label": label}).accepted == 1
        else:
            name, place = dice.choice(CLASSES), dice.choice("ab")
            said[predict(worker, name, site=place)] = name, place
    scrape = site.scrape()
    for family, rows in {
        "predictions": list(said.values()),
        "labels": [(label, said[id_][1]) for id_, label in labels.items()],
        "errors": [(label, said[id_][1]) for id_, label in labels.items() if label != said[id_][0]],
    }.items():
        assert scrape(f"{family}_total") == len(rows)
        for (name, place), count in Counter(rows).items():
            assert scrape(f"group_{family}_total", group=place, class_=name) == count
    assert scrape("pending_labels") == 0


def test_any_worker_takes_the_label_for_an_input_id(site):
    one, other = site.worker(), site.worker()
    assert send(other, {"input_id": "early.jpg", "label": "sad"}).pending == 1
    predict(one, input_id="early.jpg")
    predict(one, input_id="late.jpg")
    site.settle()
    assert send(other, {"input_id": "late.jpg", "label": "happy"}).accepted == 1
    scrape = site.scrape()
    assert (scrape("labels_total"), scrape("errors_total"), scrape("pending_labels")) == (2, 1, 0)


def test_a_retry_counts_once_at_any_worker_and_through_a_restart(site):
    one, other = site.worker(), site.worker()
    ids = [predict(one, input_id="a"), predict(other, input_id="a")]
    site.settle()
    site.restart()
    ids.append(predict(other, input_id="a"))
    assert send(one, *({"id": id_, "label": "sad"} for id_ in ids)).accepted == 3
    scrape = site.scrape()
    assert (scrape("predictions_total"), scrape("retries_total")) == (1, 2)
    assert scrape("labels_total") == 1


def test_one_subject_has_one_hash_at_every_worker(site):
    for key, subject in (("a", "Ann"), ("b", "Ann"), ("c", "Bo")):
        worker = site.worker()
        send(worker, {"id": predict(worker, input_id=key, subject=subject), "label": "sad"})
    site.settle()
    rows = csv.DictReader(io.StringIO(b"".join(worker.export_feedback()).decode()))
    subjects = {row["path"]: row["subject"] for row in rows}
    assert subjects["a"] == subjects["b"] != subjects["c"]


def test_with_the_monitor_dead_work_goes_on_and_the_status_says_so(site, skip_ahead):
    worker = site.worker()
    site.settle()
    site.stop(crash=True)
    skip_ahead(20)
    receipt = worker.record(MODEL, [InputContext(input_id="a")], sure_of("happy"))
    assert receipt.recorded
    assert send(worker, {"id": receipt.ids[0], "label": "sad"}).accepted == 1
    assert send(worker, {"input_id": "a", "label": "sad"}).pending == 1
    status = orjson.loads(worker.status())
    assert status["state"] == "stale"
    assert "silent" in status["verdict"]
    assert b'state="stale"} 1' in site.front.metrics(groups=True)
    with pytest.raises(Unavailable):
        worker.reference()

    site.start()
    scrape = site.scrape()
    assert (scrape("predictions_total"), scrape("errors_total")) == (1, 1)
    assert scrape("alert_state", state="stale") == 0


@pytest.mark.parametrize("crash", [False, True])
def test_an_alert_survives_a_restart(site, crash):
    worker = site.worker()
    predict_many(worker, sample(1000)[0])
    predict_many(worker, sure_of("happy", 1000))
    before = site.status()["alerts"][0]
    assert before["alert"] == "PredictionCollapse"
    site.restart(crash=crash)
    after = site.status()["alerts"][0]
    assert (after["alert"], after["row"]) == (before["alert"], before["row"])


def test_a_rollout_keeps_two_versions_apart_and_a_rollback_resolves(site, skip_ahead):
    old, new = site.worker(), site.worker(NEXT)
    predict_many(old, sample(500)[0])
    ids = predict_many(new, sure_of("happy", 1000), model=NEXT)
    status = site.status()
    assert [(m["version"], m["predictions"]) for m in status["models"]] == [("2", 1000), ("1", 500)]
    assert {alert["version"] for alert in status["alerts"]} == {"2"}
    assert status["verdict"].startswith("faces:2: ")

    site.retire(new)
    skip_ahead(15)
    until(lambda: not site.status()["alerts"])
    assert send(old, {"id": ids[0], "label": "sad"}).accepted == 1
    scrape = site.scrape()
    assert scrape("alert_state", state="firing") == 0
    assert (scrape("model_active", version="1"), scrape("model_active", version="2")) == (1, 0)
    assert (scrape("errors_total", version="1"), scrape("errors_total", version="2")) == (0, 1)


def test_a_reference_is_adopted_and_reverted_through_any_worker(site):
    one, other = site.worker(), site.worker()
    with pytest.raises(Conflict, match="nothing to revert"):
        other.revert(RevertRequest())
    predict_many(one, sample(300)[0])
    site.settle()
    assert other.adopt(AdoptRequest()).rows == 300
    site.restart(crash=True)
    assert one.reference().references[0].source == "adopted"
    assert one.revert(RevertRequest()).rows == 1000


def test_events_count_once_and_take_labels_by_their_own_ids(site):
    worker = site.worker(serving=False)
    assert send(worker, {"id": "2", "label": "sad"}).pending == 1
    for _ in range(2):
        assert worker.events(MODEL, b"id,predicted,label\n1,happy,happy\n2,happy,\n").accepted == 2
    scrape = site.scrape()
    assert (scrape("predictions_total"), scrape("labels_total")) == (2, 2)
    assert scrape("errors_total") == 1


def test_an_answer_covers_an_upload_that_is_larger_than_one_read(site):
    worker = site.worker(serving=False)
    worker.events(MODEL, b"predicted\nsad")
    worker.events(MODEL, b"predicted\n" + b"happy\nsad\n" * 15_000)
    assert worker.adopt(AdoptRequest(force=True)).rows == 30_001


def test_journals_go_once_the_ledger_has_them(site):
    worker, other = site.worker(), site.worker()
    predict_many(worker, sample(1000)[0])
    site.settle()
    worker._journal.close()
    other.adopt(AdoptRequest())  # commits at once
    until(lambda: not list(site.folder.rglob(f"{worker._journal._writer}*")))
    assert site.scrape()("predictions_total") == 1000


def test_counters_never_dip_while_a_crashed_monitor_reads_again(site, monkeypatch):
    worker = site.worker()
    for _ in range(100):
        predict_many(worker, sample(20)[0])
        time.sleep(0.002)
    site.settle()
    site.stop(crash=True)
    for module in ("tail", "redis_consumer"):
        monkeypatch.setattr(f"evenhand.monitoring.ledger.{module}.READ_BYTES", 1000)
    monkeypatch.setattr("evenhand.monitoring.ledger.redis_consumer.ENTRIES_AT_ONCE", 1)
    monkeypatch.setattr("evenhand.monitoring.daemon.publisher.LATEST_SECONDS", 0)
    crashed = time.time()
    site.start()
    fresh = until(lambda: (latest := site.front._line.snapshot()).updated > crashed and latest)
    assert orjson.loads(fresh.status)["models"][0]["predictions"] == 2000
