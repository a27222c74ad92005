"""Models and state folders from earlier releases give the answers that those releases gave."""

import json

import numpy as np
import pytest
from scipy.special import softmax

from harness.servers import BIN
from tests.formats.workspace import ANSWERS, RELEASES, Workspace

RECORDED = {
    release.name: json.loads((release / ANSWERS).read_bytes())
    for release in sorted(RELEASES.iterdir())
}
UNCOMPARED = {"updated", "lag_seconds", "horizon_seconds", "verdict", "message"}
"""Readings of the clock, and sentences that a release may reword."""
REDERIVED = {"cause", "estimated_accuracy"}
"""Not stored, but concluded from what is, by methods that a release may improve."""
SCORE_TOLERANCE = {"int8": 0.02, "float32": 1e-4}
"""Processors round differently, and in int8 one rounding moves a logit by a whole step."""

each_release = pytest.mark.parametrize("release", RECORDED)


def by_scope(items):
    """Alerts, or the states that are firing. A release may add tests, and says which are stale."""
    firing = (item for item in items if item.get("state", "firing") == "firing")
    return {(i["alert"], i["attribute"], i["group"], i.get("class")): i for i in firing}


def differences(old, new, *, tolerance=1e-6, place=""):
    """Yields each value of `old` that `new` does not have. `new` may have further keys."""
    match old, new:
        case dict(), dict():
            for key in (key for key in old if key not in UNCOMPARED | REDERIVED):
                found = new.get(key, "nothing")
                yield from differences(old[key], found, tolerance=tolerance, place=f"{place}/{key}")
        case list(), list() if place.endswith(("/states", "/alerts")):
            yield from differences(*map(by_scope, (old, new)), tolerance=tolerance, place=place)
        case list(), list() if len(old) == len(new):
            for index, pair in enumerate(zip(old, new, strict=True)):
                yield from differences(*pair, tolerance=tolerance, place=f"{place}/{index}")
        case float(), float() if abs(old - new) <= tolerance:
            pass
        case _ if old != new:
            yield f"{place}: recorded {old!r}, found {new!r}"


def assert_same(old, new, **options):
    found = list(differences(old, new, **options))
    assert not found, "\n".join(found)


@pytest.fixture
def workspace(release, tmp_path):
    return Workspace.unpack(BIN / "evenhand", RELEASES / release, tmp_path)


@pytest.fixture(scope="module")
def state_answers(tmp_path_factory):
    """By release and question. Each question builds on the last, so one server takes them all."""
    answers = {}
    for release, recorded in RECORDED.items():
        folder = tmp_path_factory.mktemp(release)
        workspace = Workspace.unpack(BIN / "evenhand", RELEASES / release, folder)
        with workspace.serve(recorded["tags"]["int8"]) as server:
            for name, step in recorded["state"].items():
                answers[release, name] = workspace.ask(server, step["question"])
            answers[release, "log"] = server.log.read_text()
    return answers


@pytest.mark.parametrize(
    ("release", "question"),
    [(release, name) for release, recorded in RECORDED.items() for name in recorded["state"]],
)
def test_a_state_folder_gives_the_recorded_answers(state_answers, release, question):
    old, new = RECORDED[release]["state"][question]["answer"], state_answers[release, question]
    assert_same(old, new)
    # Zeros are not recorded. A further series is a fault unless its whole metric is new.
    steps = RECORDED[release]["state"].values()
    names = {series.partition("{")[0] for step in steps for series in step["answer"]["counters"]}
    known = {series for series in new["counters"] if series.partition("{")[0] in names}
    assert known == old["counters"].keys()


@each_release
def test_the_statistics_are_restored_and_do_not_begin_anew(state_answers, release):
    """The monitor outlives a failed restore, so only its signs show one."""
    woken = state_answers[release, "woken"]
    assert not [series for series in woken["counters"] if "monitor_failures" in series]
    assert "Traceback" not in state_answers[release, "log"]
    # Few rows were left in the journals: too few to raise this alert again.
    assert "PredictionCollapse" in {alert["alert"] for alert in woken["status"]["alerts"]}


@pytest.mark.parametrize(
    ("release", "role"),
    [(release, role) for release, recorded in RECORDED.items() for role in recorded["models"]],
)
def test_a_stored_model_gives_the_recorded_answers(workspace, release, role):
    old = RECORDED[release]["models"][role]
    tag = RECORDED[release]["tags"][role]
    new = workspace.model_answers(tag, old["predictions"])
    assert_same(old["model"], new["model"])
    assert_same(old["reference"], new["reference"])
    tolerance = SCORE_TOLERANCE[RECORDED[release]["precisions"][role]]
    assert_same(old["predictions"], new["predictions"], tolerance=tolerance)


@each_release
def test_a_stored_model_evaluates_as_it_did(workspace, release):
    recorded = RECORDED[release]
    evaluation = workspace.report("evaluate", recorded["tags"]["float32"], *recorded["data"])
    assert_same(recorded["evaluation"], evaluation, tolerance=1e-4)


@each_release
def test_the_verdicts_of_the_gate_still_decide_what_is_built(workspace, release):
    recorded = RECORDED[release]
    refusal = workspace.run("build", "stripes:latest", status=1).stderr
    assert all(words in refusal for words in [recorded["tags"]["int8"], *recorded["refusal"]])
    assert workspace.run("build", recorded["tags"]["float32"]).stdout.startswith("stripes:")


@each_release
def test_a_fitted_folder_exports_to_the_same_model(workspace, release):
    recorded = RECORDED[release]
    workspace.run("train", *recorded["data"], "--fitted", "fitted", "--float", "--name", "again")
    old = recorded["models"]["float32"]["predictions"]
    new = workspace.model_answers("again", old)["predictions"]
    # A new export also calibrates each class, so that part is undone before comparing.
    (manifest,) = workspace.folder.glob("**/models/again/*/manifest.json")
    calibration = json.loads(manifest.read_bytes())["calibration"]
    scales = np.array(calibration["scales"])
    for file in old:
        logs = np.log(list(new[file]["scores"].values())) - calibration["biases"]
        logits = (logs - np.average(logs, weights=1 / scales)) / scales
        assert softmax(logits) == pytest.approx(list(old[file]["scores"].values()), abs=1e-3)
        assert new[file]["label"] == old[file]["label"]


@each_release
def test_training_starts_from_a_fitted_folder_and_learns_from_a_stored_model(workspace, release):
    recorded = RECORDED[release]
    old = "--start-from", "fitted", "--teacher", recorded["tags"]["int8"]
    options = "--net", "tiny.py:build", "--epochs", 1, "--fit-only", "--work", "next"
    workspace.run("train", *recorded["data"], *old, *options)
