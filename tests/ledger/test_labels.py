"""Labels as they really come."""

import orjson
import pytest

from evenhand.core.errors import BadInput, TooLarge
from evenhand.core.model_version import ModelVersion
from evenhand.monitoring.ledger import frames
from evenhand.monitoring.ledger.ids import IdSigner
from evenhand.monitoring.worker.context import InputContext
from evenhand.monitoring.worker.uploads import feedback
from evenhand.training.data import open_dataset
from tests.ledger.cluster import MODEL, NEXT, exported, predict, reference, send


@pytest.fixture
def worker(local):
    return local.worker()


def figures(cluster):
    return cluster.status()["models"][0]["figures"]


def test_a_label_days_late_counts_and_one_past_the_horizon_is_refused(local, worker, skip_ahead):
    first, second = predict(worker), predict(worker, input_id="b")
    local.settle()
    skip_ahead(6.9 * 86_400)
    assert send(worker, {"id": first, "label": "sad"}).accepted == 1
    skip_ahead(0.2 * 86_400)
    local.settle()
    result = send(worker, {"id": second, "label": "sad"}, {"input_id": "b", "label": "sad"})
    assert (result.expired, [one.code for one in result.refusals]) == (2, ["expired"] * 2)
    scrape = local.scrape()
    assert (scrape("labels_total"), scrape("label_horizon_seconds")) == (1, 7 * 86_400)
    assert scrape("feedback_total", outcome="expired") == 2


def test_a_label_accepted_while_the_monitor_was_dead_outlasts_the_horizon(
    local, worker, skip_ahead
):
    id_ = predict(worker)
    local.settle()
    local.stop()
    assert send(worker, {"id": id_, "label": "sad"}).accepted == 1
    skip_ahead(8 * 86_400)
    local.start()
    assert local.scrape()("labels_total") == 1


def test_the_same_label_by_id_and_by_input_id_counts_once(local, worker):
    id_ = predict(worker, input_id="a")
    for _ in range(2):
        send(worker, {"id": id_, "label": "sad"}, {"input_id": "a", "label": "grief"})
        scrape = local.scrape()
        assert (scrape("labels_total"), scrape("label_corrections_total")) == (1, 0)
    assert figures(local)["confusion"] == {"sad": {"happy": 1}}


@pytest.mark.parametrize("between", ["nothing", "settle", "restart"])
def test_a_correction_moves_the_rates_and_no_counter_falls(local, worker, between):
    id_ = predict(worker, site="a")
    send(worker, {"id": id_, "label": "sad"})
    getattr(local, between, lambda: None)()
    send(worker, {"id": id_, "label": "happy"})
    assert figures(local)["confusion"] == {"happy": {"happy": 1}}
    scrape = local.scrape()
    assert scrape("group_error_ratio", group="a", bound="estimate") == 0
    assert scrape("labels_total") == scrape("errors_total") == 1
    assert scrape("label_corrections_total") == 1


def test_the_last_item_of_an_upload_wins(local, worker):
    id_ = predict(worker, input_id="a")
    send(worker, {"input_id": "a", "label": "sad"}, {"id": id_, "label": "None"})
    assert figures(local)["confusion"] == {"None": {"happy": 1}}


def test_a_label_that_was_overtaken_only_fills_in_groups(local, worker, skip_ahead):
    id_ = predict(worker)
    send(worker, {"id": id_, "label": "sad", "groups": {"sex": "female"}})
    local.settle()
    target = IdSigner([local.state.secret]).verify(id_)
    older = [target.address, "happy", "sample", '{"age":"old","sex":"male"}']
    text = orjson.dumps({"labels": [older], "outcomes": {}})
    worker._upload_journal.append(frames.LABELS, MODEL.key, target.time, 0, b"", text)
    found = figures(local)
    assert found["confusion"] == {"sad": {"happy": 1}}
    labelled = {
        (attribute, group)
        for attribute, own in found["attributes"].items()
        for group, performance in own["groups"].items()
        if performance["labels"]
    }
    assert labelled == {("sex", "female"), ("age", "old")}


def test_a_report_is_counted_and_exported_but_enters_no_rate(local, worker):
    id_ = predict(worker, input_id="a")
    for _ in range(2):
        send(worker, {"id": id_, "label": "sad", "kind": "report"})
    scrape = local.scrape()
    assert (scrape("reports_total", class_="sad"), scrape("labels_total")) == (1, 0)
    assert figures(local)["accuracy"] is None
    assert [(row["label"], row["kind"]) for row in exported(worker)] == [("sad", "report")]

    send(worker, {"id": id_, "label": "happy"}, {"id": id_, "label": "None", "kind": "report"})
    assert figures(local)["confusion"] == {"happy": {"happy": 1}}
    assert [(row["label"], row["kind"]) for row in exported(worker)] == [("happy", "sample")]


def test_groups_known_only_with_the_label_lie_over_the_prediction_s(local, worker):
    id_ = predict(worker, site="Lobby", shift="day")
    send(worker, {"id": id_, "label": "sad", "groups": {" SEX": "Female ", "shift": "night"}})
    found = local.scrape().find("group_errors_total", class_="sad")
    assert {(s.labels["attribute"], s.labels["group"]) for s in found if s.value} == {
        ("site", "lobby"),
        ("shift", "night"),
        ("sex", "female"),
    }


@pytest.mark.parametrize(
    "body",
    [
        '{"id": "ID", "label": "sad", "groups": {"site": "a"}}',
        '\ufeff[{"id": " ID ", "label": " Grief", "groups": "site=a", "kind": null}]',
        '[{"ID": "ID", "Label": "SAD", "group_site": "A", "Kind": "Sample", "note": 1}]',
        '{"path": "007", "label": "sad", "group_site": "a"}',
        '{"id": "ID", "label": "sad", "groups": {"site": "a"}}\n{"id": "ID", "label": "sad"}\n',
        "id,label,group_site\nID,sad,a\n",
        "id,label,groups\nID,sad,site=a\n",
        "\ufeffLabels of May\r\n\r\nInput ID;Label;Kind;Group Site\r\n007;Sad;Sample;a\r\n;;;\r\n",
        "path\tlabel\tkind\tgroup_site\n007\tgrief\t\ta\n",
    ],
)
def test_every_spelling_gives_the_same_label(local, worker, body):
    id_ = predict(worker, input_id="007")
    for encoded in ('"ID",', '" ID "', "\nID,"):
        body = body.replace(encoded, encoded.replace("ID", id_))
    result = worker.feedback(body.encode())
    assert (result.refusals, result.pending) == ([], 0)
    assert local.scrape()("group_errors_total", group="a", class_="sad") == 1


def test_numbers_and_booleans_name_classes_and_groups(local):
    model = ModelVersion("digits", "1", ("007", "3", "True"))
    worker = local.worker(model, reference(classes=model.classes))
    ids = [predict(worker, model=model, member="true") for _ in range(4)]
    items = [{"id": i, "label": label} for i, label in zip(ids, ["007", 3.0, True, 7], strict=True)]
    result = send(worker, *(item | {"groups": {"member": True}} for item in items))
    assert [one.row for one in result.refusals] == [4]
    found = local.scrape().find("group_labels_total", group="true")
    assert {s.labels["class"]: s.value for s in found} == {"007": 1, "3": 1, "True": 1}


def test_each_bad_item_is_refused_with_its_row_and_the_rest_count(local, worker):
    id_ = predict(worker)
    mistyped = id_[:-1] + ("1" if id_[-1] == "0" else "0")
    result = send(
        worker,
        {"id": id_, "label": "bored"},
        {"id": mistyped, "label": "sad"},
        {"label": "sad"},
        {"id": id_, "label": "sad", "kind": "rumour"},
        [],
        {"id": "unrecorded-00", "label": "sad"},
        {"id": id_, "label": "sad"},
    )
    assert (result.accepted, result.unknown, result.invalid) == (1, 2, 4)
    causes = ["not a class of faces:1", "no recorded", "input_id", "kind", "object", "no recorded"]
    for row, (refusal, cause) in enumerate(zip(result.refusals, causes, strict=True), 1):
        assert refusal.row == row
        assert cause in refusal.message
    assert local.scrape()("labels_total") == 1


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b" ", "empty"),
        (b'{"input_id": "a", "label": "bored"}', "not a class"),
        (b'{"id": "a"}', "label"),
        (b"name,label\na,sad\n", "no column id"),
        (b'[{"id": "a", "label": ', "feedback"),
    ],
)
def test_a_bad_body_names_its_cause(worker, body, cause):
    with pytest.raises(BadInput, match=cause):
        worker.feedback(body)


def test_too_many_labels_are_refused_whole(local, worker, monkeypatch):
    monkeypatch.setattr(feedback, "MAX_LABELS", 2)
    with pytest.raises(TooLarge):
        send(worker, *({"id": predict(worker), "label": "sad"} for _ in range(3)))
    assert local.scrape()("labels_total") == 0


def test_an_input_id_that_comes_later_or_with_another_answer_is_no_retry(local, worker, skip_ahead):
    predict(worker, "happy", input_id="camera")
    predict(worker, "sad", input_id="camera")
    local.settle()
    skip_ahead(121)
    predict(worker, "sad", input_id="camera")
    local.settle()
    predict(worker, "None", input_id="camera")
    send(worker, {"input_id": "camera", "label": "sad"})
    assert local.scrape()("predictions_total") == 4
    assert figures(local)["confusion"] == {"sad": {"None": 1}}


def test_one_label_serves_every_version_that_saw_the_input(local, worker):
    shadow = local.worker(NEXT)
    predict(worker, "happy", input_id="a")
    predict(shadow, "sad", model=NEXT, input_id="a")
    assert send(worker, {"input_id": "a", "label": "sad"}).accepted == 1
    scrape = local.scrape()
    assert [scrape("labels_total", version=version) for version in "12"] == [1, 1]
    assert [scrape("errors_total", version=version) for version in "12"] == [1, 0]
    assert len(exported(worker)) == 1


def test_a_refused_input_is_exported_but_enters_no_rate(local, worker):
    worker.refuse(MODEL, [InputContext((("site", "a"),), input_id="faceless")])
    assert send(worker, {"input_id": "faceless", "label": "sad"}).accepted == 1
    scrape = local.scrape()
    assert scrape("predictions_total") == scrape("labels_total") == 0
    assert scrape("refused_inputs_total") == scrape("group_unusable_inputs_total", group="a") == 1
    assert [row["path"] for row in exported(worker)] == ["faceless"]


def test_the_export_is_a_manifest_that_outlives_the_predictions(
    local, worker, tmp_path, skip_ahead, monkeypatch
):
    monkeypatch.setattr("evenhand.monitoring.daemon.loop.PAGE_LABELS", 2)
    labels = {"a.png": "HAPPY", "=b.png": "grief", 'c,"é".png': "None", "d.png": "sad"}
    for path, label in labels.items():
        (tmp_path / path).touch()
        id_ = predict(worker, input_id=path, subject=label, site="=1+1")
        send(worker, {"id": id_, "label": label}, {"id": predict(worker), "label": label})
    local.settle()
    skip_ahead(30 * 86_400)
    local.restart()
    local.restart()
    local.settle()
    (manifest := tmp_path / "feedback.csv").write_bytes(b"".join(worker.export_feedback()))
    assert "'=1+1" in manifest.read_text()
    assert [row["given_as"] for row in exported(worker)] == ["HAPPY", "grief", "", ""]
    dataset = open_dataset(manifest)
    assert list(dataset.paths) == list(labels)
    assert [dataset.classes[code] for code in dataset.labels] == ["happy", "sad", "None", "sad"]
    assert dataset.groups["site"].values == ("=1+1",)
    assert len(dataset.subjects.values) == 4

    skip_ahead(61 * 86_400)
    local.restart()
    local.settle()
    assert exported(worker) == []
