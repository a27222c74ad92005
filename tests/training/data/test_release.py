"""Real models through evaluate, the card and the gate, and then the walk of docs/retraining.md."""

import json
import shutil
import subprocess
from html import escape
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from evenhand.cli.app import main
from evenhand.service.model import store
from evenhand.training.data import open_dataset
from evenhand.training.data.examples import decode
from evenhand.training.evaluation import gate as gating
from evenhand.training.evaluation.holdout import open_for_model
from evenhand.training.evaluation.mc_dropout import dropout_uncertainty
from evenhand.training.evaluation.verdict import load_verdict
from harness.datasets import CLASSES, class_files, picture, write
from harness.servers import BIN, environment, running, wait_for

QUICK = "--net", f"{Path(__file__).parents[1]}/fitting/builders.py:small", "--augment", 0
QUICK += "--learning-rate", 0.03, "--float", "--no-faces"
ODD = "<img src=x onerror=alert(1)> $x$"


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """No splits. A person has six pictures, and is at one site."""
    files = class_files([60, 60, 60])
    rows = [
        f"{path},{path.split('/')[0]},p{n % 30},{'north' if n % 30 % 2 else ODD}"
        for n, path in enumerate(files)
    ]
    files["manifest.csv"] = "\n".join(["path,label,person,site", *rows])
    return write(tmp_path_factory.mktemp("release") / "photos", files)


@pytest.fixture(scope="module")
def good(evenhand, photos):
    options = "--name", "shapes", "--subject", "person", "--epochs", 12, "--about", f"For {ODD}."
    return evenhand("train", photos, *options, *QUICK)["model"]


@pytest.fixture(scope="module")
def lopsided(evenhand, tmp_path_factory):
    files = class_files([70, 70, 1], prefix="train/", seed=5)
    files |= class_files([9, 9, 1], prefix="validation/", seed=6)
    data = write(tmp_path_factory.mktemp("release") / "lopsided.zip", files)
    options = "--name", "lopsided", "--balance", "none", "--epochs", 3
    return evenhand("train", data, *options, *QUICK)["model"]


def gate(*arguments):
    ran = CliRunner().invoke(main, ["gate", *map(str, arguments), "--json"], catch_exceptions=False)
    verdict = json.loads(ran.stdout)
    assert ran.exit_code == (0 if verdict["passed"] else 1)
    return verdict


@pytest.mark.parametrize("options", [(), ("--groups", "site"), ("--subject", "")])
def test_the_test_split_is_trains_own_whatever_the_options(evenhand, good, photos, options):
    scored = evenhand("evaluate", good, photos, *options)
    counts = store.find(good).manifest.data.counts["test"]
    assert (scored["split"], scored["rows"]) == ("test", sum(counts.values()))
    assert scored["leaked"] == {"exact": 0, "near": 0}
    assert scored["balanced_accuracy"] > 0.9


def test_validation_scores_are_those_of_the_reference(evenhand, good, photos):
    reference = store.find(good).reference()
    scored = evenhand("evaluate", good, photos, "--split", "validation")
    assert scored["rows"] == len(reference)
    assert scored["accuracy"] == pytest.approx(np.mean(reference.predicted == reference.label))


def test_new_data_is_scored_whole_and_again_without_what_was_trained_on(
    evenhand, good, photos, tmp_path
):
    files = class_files([40, 40], seed=9) | {"down/broken.png": b"oops"}
    files |= {f"down/old{n}.png": picture([0, 0, n], 0) for n in range(20)}  # mislabelled
    scored = evenhand("evaluate", good, write(tmp_path / "new.zip", files))
    leaked = scored["leaked"]["exact"]
    assert (scored["split"], scored["rows"], scored["refused"]) == ("all", 100, 1)
    assert 10 <= leaked < 20
    assert scored["leak_free"]["rows"] == 100 - leaked
    assert scored["leak_free"]["accuracy"] > scored["accuracy"] + 0.08
    assert list(scored["recall"]) == ["across", "down"]


def test_data_that_does_not_suit_the_model_is_explained(evenhand, good, photos, tmp_path):
    other = write(tmp_path / "d.zip", {"down/1.png": picture(1, 1), "cat/1.png": picture(2)})
    assert "does not know: cat" in evenhand.refusal("evaluate", good, other)
    write(tmp_path, {"merge.csv": "from,to\ncat,", "texts.csv": "text,label\nhi,down"})
    assert evenhand("evaluate", good, other, "--merge", tmp_path / "merge.csv")["rows"] == 1
    assert "holds text" in evenhand.refusal("gate", good, tmp_path / "texts.csv")
    assert "nothing to judge by" in evenhand.refusal("gate", good, photos, "--split", "train")


def test_the_card_has_every_part_and_keeps_names_as_text(evenhand, good, photos, tmp_path):
    gate(good, photos)
    card = tmp_path / "card.html"
    scored = evenhand("evaluate", good, photos, "--groups", "site", "--report", card)
    assert list(scored["conditions"]) == ["dark", "glare", "blur"]
    assert scored["conditions"]["blur"]["accuracy"] < scored["accuracy"]
    assert list(scored["baselines"]) == ["logistic regression", "extra trees"]
    page = card.read_text()
    parts = (
        "Passed the gate",
        "Confusion",
        "ROC curves",
        "Calibration",
        "F1",
        "Loss",
        "the gap by site",
    )
    assert [part for part in parts if part not in page] == []
    assert f"For {escape(ODD)}." in page
    assert "<img src=x" not in page


def test_monte_carlo_dropout_varies_the_answers(good, photos):
    artefact = store.find(good)
    examples = decode(open_dataset(photos)[::6], artefact.manifest.input)
    assert dropout_uncertainty(artefact, examples) is None
    artefact.manifest.recipe["net"] = "asl"
    found = dropout_uncertainty(artefact, examples)
    assert found.disagreement > 0
    assert found.accuracy_of_surer_half >= found.accuracy > 0.8


def test_a_lopsided_model_is_refused_and_build_needs_force(home, good, lopsided, photos, tmp_path):
    verdict = gate(lopsided, photos, "--against", good)
    assert any(reason.startswith("It ignores slant") for reason in verdict["reasons"])
    assert any(
        f"behind {verdict['comparisons'][0]['against']:.1%}" in r for r in verdict["reasons"]
    )
    refused = CliRunner().invoke(main, ["build", lopsided])
    assert (refused.exit_code, "It ignores slant" in refused.stderr) == (1, True)
    assert gate(good, photos, "--against", lopsided)["passed"]
    forced = [BIN / "evenhand", "build", lopsided, "--force"]
    built = subprocess.check_output(forced, env=environment(tmp_path, {"BENTOML_HOME": home}))
    assert built.startswith(b"lopsided:")


def test_an_inconclusive_verdict_is_no_pass(evenhand, good, photos, tmp_path, monkeypatch):
    doubted = store.save(
        shutil.copytree(
            store.find(good).folder, tmp_path / "copy", ignore=shutil.ignore_patterns("model.yaml")
        ),
        "doubted",
    )
    predict = gating.predictions

    def with_three_more_mistakes_at_first(engine, examples):
        monkeypatch.setattr(gating, "predictions", predict)
        log = predict(engine, examples)
        rows = np.flatnonzero(log.predicted == log.label)[::10][:3]
        log.predicted[rows] = (log.label[rows] + 1) % 3
        return log

    monkeypatch.setattr(gating, "predictions", with_three_more_mistakes_at_first)
    verdict = gate(doubted, photos, "--against", good)
    assert (verdict["outcome"], verdict["passed"]) == ("inconclusive", False)
    assert verdict["items_needed"] > verdict["rows"]
    assert any(f"about {verdict['items_needed']:,} items" in one for one in verdict["reasons"])
    assert "\nInconclusive.\n" in str(load_verdict(store.find(doubted)))
    stopped = CliRunner().invoke(main, ["build", doubted])
    assert (stopped.exit_code, "inconclusive" in stopped.stderr) == (1, True)
    evenhand("evaluate", doubted, photos, "--no-baselines", "--report", tmp_path / "card.html")
    assert "the gate was inconclusive" in (tmp_path / "card.html").read_text()


def trained_with(model, name, tmp_path, **columns):
    """A stored copy of a model, whose manifest names other columns."""
    found, skipped = store.find(model), shutil.ignore_patterns("model.yaml")
    copy = shutil.copytree(found.folder, tmp_path / name, ignore=skipped)
    data = found.manifest.data.model_copy(update=columns)
    found.manifest.model_copy(update={"data": data}).save(copy)
    return store.save(copy, name)


def test_the_predecessors_columns_are_read_too(good, photos, tmp_path):
    plain = trained_with(good, "plain", tmp_path, groups=(), subject=None)
    by_site = trained_with(good, "by-site", tmp_path, groups=("site",))
    verdict = gate(plain, photos, "--against", by_site)
    assert "accuracy for site=north" in [row["figure"] for row in verdict["comparisons"]]
    by_region = trained_with(good, "by-region", tmp_path, groups=("region",))
    assert "by region were not" in gate(plain, photos, "--against", by_region)["reasons"][0]
    dataset = open_for_model(store.find(plain).manifest, photos, others=[store.find(good).manifest])
    assert dataset.subject_column == "person"


def test_a_blank_group_column_is_a_doubt(good, tmp_path):
    files = class_files([4, 4, 4], seed=12)
    rows = [f"{path},{path.split('/')[0]}," for path in files]
    data = write(tmp_path / "new", files | {"manifest.csv": "\n".join(["path,label,site", *rows])})
    by_site = trained_with(good, "sited", tmp_path, groups=("site",))
    unsited = trained_with(good, "unsited", tmp_path, groups=())
    for model, *options in ([by_site], [unsited, "--groups", "site"]):
        verdict = gate(model, data, "--against", good, *options)
        assert verdict["outcome"] == "inconclusive"
        assert "12 of the 12 items have no site" in verdict["reasons"][0]
    assert gate(by_site, data, "--against", good, "--groups", "")["passed"]


def test_groups_that_could_not_be_compared_are_a_doubt(good, photos, tmp_path):
    regional = trained_with(good, "regional", tmp_path, groups=("region",))
    verdict = gate(regional, photos, "--against", good)
    assert verdict["outcome"] == "inconclusive"
    assert "groups by region were not compared" in verdict["reasons"][0]
    assert "which was inconclusive" in gate(regional, photos)["notes"][-1]
    assert gate(regional, photos, "--against", good, "--groups", "")["passed"]


def test_the_gate_does_not_judge_by_subjects_that_were_trained_on(evenhand, good, tmp_path):
    files = class_files([2, 2, 2], seed=11)
    splits = "train", "test"
    rows = [f"{path},{path.split('/')[0]},p0,{splits[n % 2]}" for n, path in enumerate(files)]
    write(tmp_path, files | {"manifest.csv": "\n".join(["path,label,person,split", *rows])})
    assert evenhand("evaluate", good, tmp_path)["leak_free"] is None
    assert "give --subject ''" in evenhand.refusal("gate", good, tmp_path)


def test_retrain_gate_build_roll_out_and_roll_back(evenhand, home, good, photos, tmp_path):
    env = {"BENTOML_HOME": home, "EVENHAND_WORKERS": 1}

    def run(*arguments):
        command = [BIN / "evenhand", *map(str, arguments)]
        return subprocess.check_output(command, env=environment(tmp_path, env), text=True).strip()

    def release(bento):
        return running([BIN / "bentoml", "serve", bento, "--host", "127.0.0.1"], tmp_path, env=env)

    def answer(server):
        return server.http.post("/predict", content=picture(1, 2)).json()

    uploads = write(tmp_path / "uploads", class_files([5, 5, 5], prefix="2027/", seed=3))
    old = run("build", good)
    with release(old) as server:
        for file in uploads.rglob("*.png"):
            key = str(file.relative_to(uploads))
            headers = {"X-Input-Id": key, "X-Groups": "site=south"}
            server.http.post("/predict", content=file.read_bytes(), headers=headers)
            server.http.post("/feedback", json={"input_id": key, "label": file.parent.name})
        wait_for(lambda: server.total("evenhand_labels_total") == 15)
        run("feedback", "export", uploads / "feedback.csv", "--url", server.url)

    data = photos, uploads / "feedback.csv"
    options = "--name", "shapes", "--subject", "person", "--groups", "site", "--epochs", 12
    successor = evenhand("train", *data, *options, *QUICK)["model"]
    counts = store.find(successor).manifest.data.counts
    assert [sum(split[name] for split in counts.values()) for name in CLASSES] == [65] * 3
    assert gate("shapes:latest", *data, "--against", good)["passed"]

    with release(run("build", "shapes:latest")) as server:
        rolled_out = answer(server)
    with release(old) as server:
        rolled_back = answer(server)
        label = {"id": rolled_out["id"], "label": "slant"}
        server.http.post("/feedback", json=label).raise_for_status()
        version = successor.partition(":")[2]
        wait_for(lambda: server.total("evenhand_labels_total", version=version) == 1)
    assert (rolled_out["model"], rolled_back["model"]) == (successor, good)
    assert rolled_out["label"] == rolled_back["label"] == "slant"
