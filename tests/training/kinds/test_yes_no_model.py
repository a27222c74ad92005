"""A lopsided two-class model, from training to serving at its own decision and at a threshold."""

import numpy as np
import pytest
from click.testing import CliRunner

from evenhand import Client
from evenhand.cli.app import main
from harness.servers import serve, wait_for

RANDOM = np.random.default_rng(0)
LABELS = RANDOM.random(8000) < 0.1
TEXTS = [
    " ".join(f"w{word}" for word in RANDOM.normal(30 + 4 * label, 8, 8).astype(int))
    for label in LABELS
]


@pytest.fixture(scope="module")
def data(tmp_path_factory, evenhand):
    file = tmp_path_factory.mktemp("yes_no") / "texts.csv"
    splits = ["train"] * 3000 + ["validation"] * 2000 + ["test"] * 3000
    rows = zip(TEXTS, np.where(LABELS, "spam", "ham"), splits, strict=True)
    file.write_text("text,label,split\n" + "".join(",".join(row) + "\n" for row in rows))
    evenhand("train", file, "--name", "spam", "--epochs", 10)
    return file


def test_confidence_is_precision_and_the_decision_stays_balanced(evenhand, data):
    found = evenhand("evaluate", "spam", data)
    assert found["recall"]["spam"] > 0.45
    assert found["calibration"]["confidence"]["spam"] < 0.4
    assert any("chooses spam from a score of 0.1" in note for note in found["notes"])
    for name, confidence in found["calibration"]["confidence"].items():
        precision = found["figures"]["classes"][name]["precision"]["estimate"]
        assert confidence == pytest.approx(precision, abs=0.04)


def test_the_gate_judges_the_model_at_its_threshold(evenhand, data):
    options = "--positive", "spam", "--threshold", 0.3
    verdict = evenhand("gate", "spam", data, "--against", "spam", *options)
    assert verdict["recall"] == evenhand("evaluate", "spam", data, *options)["leak_free"]["recall"]
    assert "Judged with spam chosen from a score of 0.3." in verdict["notes"]


def test_the_gate_names_the_kind_of_error_that_rose(evenhand, data):
    evenhand("train", data, "--name", "timid", "--epochs", 10, "--balance", "none")
    options = ["gate", "timid", str(data), "--against", "spam", "--positive", "spam"]
    refused = CliRunner().invoke(main, options, catch_exceptions=False)
    assert refused.exit_code == 1
    assert "Its false-negative rate is" in refused.stdout


def test_a_threshold_needs_its_class(evenhand, data):
    assert "needs --positive" in evenhand.refusal("evaluate", "spam", data, "--threshold", 0.3)
    assert "not a class" in evenhand.refusal("serve", "spam", "--favourable", "eggs")
    assert "for two classes" in evenhand.refusal("serve", "--threshold", 0.3)


@pytest.mark.parametrize("options", [(), ("--positive", "spam", "--threshold", "0.3")])
def test_the_monitor_watches_the_labels_that_callers_get(evenhand, data, home, tmp_path, options):
    scored = evenhand("evaluate", "spam", data, "--split", "validation", *options)
    env = {"BENTOML_HOME": home}
    with (
        serve(tmp_path, model="spam", workers=1, env=env, options=options) as server,
        Client(server.url) as client,
    ):
        answers = client.predict_batch(TEXTS[-250:])
        chosen = np.array([answer.label == "spam" for answer in answers])
        scores = np.array([answer.scores["spam"] for answer in answers])
        assert scores[chosen].min() < 0.5
        assert not options or (chosen == (scores >= 0.3)).all()
        wait_for(lambda: client.status().models[0].predictions == 250)
        status = client.status().models[0]
    assert status.figures.classes["spam"].share.estimate == pytest.approx(chosen.mean())
    assert status.reference.accuracy == pytest.approx(scored["accuracy"], abs=0.005)
    assert status.alerts == []
