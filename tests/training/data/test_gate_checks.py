"""The gate's rules, on made-up predictions whose true quality is known."""

import numpy as np
import pytest

from evenhand.core.categorical import Categorical
from evenhand.core.metrics import figures
from evenhand.core.prediction_log import PredictionLog
from evenhand.training.evaluation.gate import compare, refusal_reasons
from evenhand.training.evaluation.group_coverage import GroupCoverage
from evenhand.training.evaluation.scoring import calibration, suggest_merges

CLASSES = ("common", "middling", "rare", "scarce")
LABELS = np.repeat(np.arange(4, dtype=np.int32), [1200, 480, 200, 120])
SITES = Categorical.of("ab"[row % 2] for row in range(len(LABELS)))


def model(recall, *, seed=0, labels=LABELS, mistaken=None, subject=None):
    """`recall` is by class or by row. A mistake is any other class, or else `mistaken`."""
    random = np.random.default_rng(seed)
    chance = np.array(recall)[labels] if len(recall) == len(CLASSES) else recall
    wrong = (labels + random.integers(1, 4, len(labels))) % 4 if mistaken is None else mistaken
    predicted = np.where(random.random(len(labels)) < chance, labels, wrong).astype(np.int32)
    groups = {"site": SITES} if labels is LABELS else {}
    return PredictionLog(CLASSES, predicted, label=labels, groups=groups, subject=subject)


def behind(ours, theirs):
    return [row.figure for row in compare(ours, theirs) if row.behind]


def test_a_weak_but_even_model_has_no_fault():
    assert list(refusal_reasons(model([0.4] * 4))) == []


def test_one_answer_for_everything_is_a_collapse():
    assert next(refusal_reasons(model([0] * 4, mistaken=0))).startswith("It is collapsed.")


@pytest.mark.parametrize(("recall", "said"), [(0, "never predicts it"), (0.02, "it finds")])
def test_an_ignored_class_is_named(recall, said):
    log = model([0.9, 0.9, 0.9, recall], mistaken=(LABELS + 1) % 3)
    (reason,) = refusal_reasons(log)
    assert reason.startswith("It ignores scarce")
    assert said in reason


def test_one_missed_item_in_a_tiny_test_is_no_proof_of_ignoring():
    labels = np.repeat(np.arange(4, dtype=np.int32), [6, 6, 6, 1])
    assert list(refusal_reasons(model([1, 1, 1, 0], labels=labels, mistaken=0))) == []


def test_an_equal_model_is_seldom_refused():
    pairs = ((model([0.7] * 4, seed=n), model([0.7] * 4, seed=100 + n)) for n in range(40))
    assert sum(bool(behind(*pair)) for pair in pairs) <= 4


def test_a_model_passes_against_itself():
    assert behind(model([0.7] * 4), model([0.7] * 4)) == []


def test_a_fall_in_every_class_is_refused():
    assert "balanced accuracy" in behind(model([0.6] * 4), model([0.7] * 4, seed=1))


def test_giving_up_one_class_is_refused_though_the_mean_holds():
    assert behind(model([0.8, 0.8, 0.8, 0.4]), model([0.7] * 4, seed=1)) == ["recall of scarce"]


def test_giving_up_one_group_is_refused_though_the_mean_holds():
    ours = model(np.where(SITES.codes == 0, 0.85, 0.55))
    assert behind(ours, model([0.7] * 4, seed=1)) == ["accuracy for site=b"]


def test_a_rebalanced_successor_passes_and_its_falls_are_reported():
    rows = compare(model([0.68] * 4), model([0.95, 0.7, 0.4, 0.3], seed=1))
    assert {
        row.figure: row.finding for row in rows if row.finding not in ("held", None)
    } == dict.fromkeys(
        ("accuracy", "recall of common", "accuracy for site=a", "accuracy for site=b"), "rebalanced"
    )


def test_a_large_loss_of_one_class_in_one_group_is_listed_though_it_is_excused():
    recall = np.array([0.85, 0.8, 0.8, 0.8])[LABELS]
    recall[(LABELS == 0) & (SITES.codes == 1)] = 0.6
    rows = compare(model(recall), model([0.95, 0.7, 0.4, 0.3], seed=1))
    cells = {row.figure: row.finding for row in rows if row.class_name and row.group}
    assert cells == {"recall of common for site=b": "rebalanced"}


def test_each_models_worst_class_and_group_are_reported():
    rows = compare(model([0.8, 0.8, 0.8, 0.4]), model([0.5, 0.9, 0.9, 0.9], seed=1))
    worst = {row.figure: row for row in rows if row.worst}
    assert list(worst) == ["worst-class recall", "worst-group accuracy by site"]
    of_class = worst["worst-class recall"]
    assert (of_class.worst, of_class.against) == ("scarce", pytest.approx(0.5, abs=0.05))


@pytest.mark.parametrize(
    ("cells", "doubts", "notes"),
    [
        (["x", "y", "y"], 0, 0),
        (["x", "x", "x"], 0, 1),
        (["x", "y", None], 0, 1),
        (["x", None, None], 1, 0),
        (["unknown", None, None], 1, 0),
    ],
)
def test_a_group_column_with_gaps_is_noted_or_doubted(cells, doubts, notes):
    coverage = GroupCoverage.of({"site": Categorical.of(cells)}, ["Group_Site"])
    assert (len(coverage.doubts), len(coverage.notes)) == (doubts, notes)


def test_few_subjects_are_little_evidence():
    subject = np.arange(len(LABELS), dtype=np.uint64) % 5 + 1
    recall = np.where(subject == 1, 0.2, 0.7)
    assert behind(model(recall), model([0.7] * 4, seed=1))
    assert not behind(model(recall, subject=subject), model([0.7] * 4, seed=1, subject=subject))


def test_classes_confused_both_ways_are_offered_for_merging():
    mutual = model([0.95, 0.95, 0.6, 0.6], mistaken=LABELS ^ 1)
    assert [merge.classes for merge in suggest_merges(figures(mutual))] == [("rare", "scarce")]
    swallowed = model([1, 1, 1, 0.2], mistaken=0)
    assert suggest_merges(figures(swallowed)) == []


def test_calibration_error_is_the_distance_of_confidence_from_accuracy():
    scores = np.array([[0.95, 0.05]] * 4 + [[0.65, 0.35]] * 4, np.float32)
    labels = np.array([0, 0, 0, 1, 0, 0, 1, 1], np.int32)
    found = calibration(PredictionLog(("a", "b"), np.zeros(8, np.int32), scores, labels))
    assert found.expected_error == pytest.approx((0.2 + 0.15) / 2)
    assert found.log_loss == pytest.approx(-np.log(scores[np.arange(8), labels]).mean())
