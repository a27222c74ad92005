"""The headline is the gap that is best proved, and the widest stays as Fairlearn has it."""

from dataclasses import replace

import numpy as np
import pytest

from evenhand.core.categorical import Categorical
from evenhand.core.metrics import figures
from evenhand.core.metrics.sentences import describe_groups
from evenhand.core.prediction_log import PredictionLog, concatenate
from harness.decisions import decisions


def rows(classes, groups, label, predicted):
    codes = (np.array(column, np.int32) for column in (predicted, label))
    return PredictionLog(classes, next(codes), None, next(codes), {"a": Categorical.of(groups)})


def test_two_rows_of_a_rare_class_do_not_hide_a_proved_gap():
    log = decisions(20_000, np.random.default_rng(0), shape=(2, 1), false_negatives=[[0.1], [0.5]])
    log = replace(log, classes=("no", "yes", "rare"), scores=None)
    rare = rows(log.classes, ["a0", "a1"], [2, 2], [2, 0])
    before, after = (
        figures(each).attributes["a"].equalized_odds_gap for each in (log, concatenate([log, rare]))
    )
    assert (after.difference, after.class_name) == (1, "rare")
    assert after.at_least == pytest.approx(before.at_least, abs=0.005)
    assert after.at_least == after.best_proved.at_least > 0.33
    assert after.best_proved.difference == pytest.approx(0.4, abs=0.03)


def test_the_summary_names_the_proved_kind_of_error_and_not_the_smallest_groups():
    log = decisions(
        6000,
        np.random.default_rng(0),
        shape=(2, 1),
        prevalence=0.5,
        false_positives=[[0.45], [0.23]],
        false_negatives=[[0.28], [0.42]],
    )
    tiny = rows(log.classes, ["x"] * 12 + ["y"] * 20, [0, 1] * 16, [0, 1] * 6 + [1, 0, 0, 1] * 5)
    sentence = describe_groups(figures(concatenate([log, tiny])))[0]
    assert sentence.startswith("By a, the false-positive rate is 4")
    assert "for a0 and" in sentence
    assert "for a1, a gap of at least" in sentence


def test_equal_groups_seldom_have_a_proved_gap():
    random = np.random.default_rng(0)
    found = [figures(decisions(600, random, shape=(8, 1))).attributes["a"] for _ in range(100)]
    assert sum(each.headline is not None for each in found) <= 5
