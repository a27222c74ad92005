"""A model against its predecessor, on made-up predictions whose true difference is known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

from evenhand.core.categorical import Categorical
from evenhand.core.comparison.changes import compare_models
from evenhand.core.comparison.paired import PairedItems, PairedTests
from evenhand.core.prediction_log import PredictionLog
from harness.model_pairs import Layout, outcome_rates


def pair(*cells, seed=0, subjects=0):
    """A cell is (class, site, items, accuracy before, accuracy after), met to the nearest item.

    The models differ on no more items than those accuracies need.
    """
    random = np.random.default_rng(seed)
    label = np.concatenate([np.full(n, of_class, np.int32) for of_class, _, n, *_ in cells])
    sites = Categorical.of(site for _, site, n, *_ in cells for _ in range(n))
    ranks = [(random.permutation(n) + 0.5) / n for _, _, n, *_ in cells]
    subject = random.integers(1, subjects + 1, len(label), np.uint64) if subjects else None
    classes = tuple("abcdefghij"[: max(label.max() + 1, 2)])
    logs = []
    for column in (3, 4):
        right = np.concatenate([r < cell[column] for r, cell in zip(ranks, cells, strict=True)])
        predicted = np.where(right, label, (label + 1) % len(classes)).astype(np.int32)
        logs.append(PredictionLog(classes, predicted, None, label, {"site": sites}, subject))
    return logs


def named(logs, finding):
    changes = (c for c in compare_models(*logs) if c.kind != "class in group")
    return [c.name or c.kind for c in changes if c.finding == finding]


def passes(logs):
    return {c.finding for c in compare_models(*logs)}.isdisjoint({"worse", "inconclusive"})


@pytest.mark.parametrize("subjects", [0, 40])
def test_a_group_that_falls_is_named_though_it_is_not_the_worst_and_the_mean_rises(subjects):
    sites = ("fell", 146, 0.94, 0.58), ("worst", 200, 0.5, 0.5), ("large", 1000, 0.7, 0.8)
    logs = pair(*((c, *site) for c in (0, 1) for site in sites), subjects=subjects)
    assert named(logs, "worse") == ["fell"]


def test_a_group_of_one_subject_that_falls_far_does_not_pass():
    logs = pair((0, "fell", 292, 0.94, 0.58), *((1, site, 200, 0.8, 0.8) for site in "wxyz"))
    noisy = np.arange(len(logs[0])) % 10 == 0
    logs[1].predicted[noisy] = np.random.default_rng(0).permutation(logs[1].label[noisy] ^ 1)
    logs[0].predicted[np.roll(noisy, 1)] = logs[0].label[np.roll(noisy, 1)] ^ 1
    subject = logs[0].groups["site"].codes.astype(np.uint64) + 1
    assert not passes([replace(log, subject=subject) for log in logs])


@pytest.mark.parametrize("luck", [0, 0.1])
def test_a_model_that_is_less_accurate_and_better_at_nothing_is_refused(luck):
    rare = [(c, "x", 20, 0.4, 0.4) for c in range(2, 10)]
    logs = pair((0, "x", 820, 0.96, 0.8), (1, "x", 20, 0.4, 0.4 + luck), *rare)
    assert {"accuracy", "a"} <= set(named(logs, "worse"))


def rebalanced(site, *, lost=0.0, common=400, rare=60):
    return (0, site, common, 0.97, 0.82 - lost), (1, site, rare, 0.4, 0.8 - lost)


def test_a_rebalanced_successor_passes_even_in_a_group_with_no_rare_items():
    logs = pair(*rebalanced("x"), *rebalanced("y"), rebalanced("z")[0])
    assert passes(logs)
    assert named(logs, "rebalanced") == ["accuracy", "a", "x", "y", "z"]


def test_a_group_may_pay_more_for_a_rebalance_if_it_gains_as_much():
    assert passes(pair(*rebalanced("x"), (0, "y", 400, 0.95, 0.62), (1, "y", 60, 0.3, 0.9)))


@pytest.mark.parametrize(
    "worse",
    [
        rebalanced("z", lost=0.2, common=180, rare=20),
        rebalanced("z", lost=0.2, common=200)[:1],
        ((0, "z", 288, 0.94, 0.58), (1, "z", 4, 0.25, 1)),
        ((0, "z", 285, 0.94, 0.58), (1, "z", 7, 0, 1)),
        ((0, "z", 273, 0.94, 0.58), (1, "z", 19, 0, 1)),
        ((0, "z", 272, 0.94, 0.3), (1, "z", 20, 0, 1)),
    ],
    ids=[
        "in every class",
        "with no rare items",
        "4 lucky",
        "7 lucky",
        "19 lucky",
        "to under the floor",
    ],
)
def test_a_rebalance_is_no_cover_for_a_group_that_got_worse(worse):
    assert named(pair(*rebalanced("x"), *rebalanced("y"), *worse), "worse") == ["z"]


def worse_cells(logs):
    changes = compare_models(*logs)
    return [(c.name, c.within_class) for c in changes if c.within_class and c.finding == "worse"]


def test_lucky_items_of_several_classes_do_not_excuse_a_group():
    rest = (0, "x", 6000, 0.9, 0.9), *((c, "x", 1000, 0.7, 0.73) for c in (1, 2, 3))
    logs = pair(*rest, (0, "z", 286, 0.94, 0.1), *((c, "z", 2, 0, 1) for c in (1, 2, 3)))
    assert named(logs, "worse") == ["z"]


def test_a_group_is_not_excused_by_the_fall_of_rare_classes_that_it_alone_has():
    own = ((c, "z", 25, 0.9, 0.72) for c in range(2, 10))
    logs = pair((0, "x", 800, 0.1, 0.95), (1, "x", 800, 0.1, 0.95), *own)
    assert "z" in named(logs, "worse")


@pytest.mark.parametrize(
    "cells",
    [
        [
            *((c, "x", 2000, 0.8, 0.82) for c in range(7)),
            (0, "z", 100, 0.9, 0),
            *((c, "z", 100, 0.6, 0.85) for c in range(1, 7)),
        ],
        [
            (0, "x", 4000, 0.97, 0.72),
            (1, "x", 600, 0.3, 0.8),
            (0, "z", 100, 0.97, 0.15),
            (1, "z", 400, 0.6, 0.8),
        ],
        [
            (0, "x", 9000, 0.97, 0.67),
            (1, "x", 600, 0.3, 0.8),
            (0, "z", 600, 0.3, 0),
            (1, "z", 400, 0.3, 0.8),
        ],
    ],
    ids=["its group gains", "it falls elsewhere too", "it was low before"],
)
def test_a_class_may_not_be_wiped_out_within_a_group(cells):
    assert worse_cells(pair(*cells)) == [("z", "a")]


@pytest.mark.parametrize(("elsewhere", "passed"), [(1, True), (10, True), (400, False)])
def test_a_group_with_most_of_a_class_is_held_to_the_rest_only_if_that_is_enough(elsewhere, passed):
    most = rebalanced("x", common=880, rare=5)
    assert passes(pair(*most, (0, "y", elsewhere, 1, 1), (1, "y", 105, 0.4, 0.8))) == passed


def test_a_rebalance_is_no_cover_for_a_rare_class_or_a_new_worst_class():
    assert named(pair((0, "x", 900, 0.5, 0.9), (1, "x", 100, 0.95, 0.7)), "worse") == ["b"]
    even = [(c, "x", 300, 0.7, 0.9) for c in range(3)]
    assert named(pair(*even, (3, "x", 300, 0.7, 0.4)), "worse") == ["d"]


def test_a_trade_whose_gain_is_two_items_is_inconclusive():
    logs = pair((0, "x", 990, 0.97, 0.85), (1, "x", 10, 0.4, 0.6))
    assert (named(logs, "worse"), named(logs, "inconclusive")) == ([], ["accuracy", "a"])


def test_a_loss_in_a_small_set_is_inconclusive_and_the_items_that_it_asks_for_settle_it():
    def changes(times):
        return compare_models(*pair(*((c, "x", 20 * times, 0.9, 0.8) for c in (0, 1))))

    assert "worse" not in {change.finding for change in changes(1)}
    accuracy = changes(1)[1]
    assert accuracy.finding == "inconclusive"
    assert 40 < accuracy.items_needed < 400
    assert changes(-(-accuracy.items_needed // 40))[1].finding == "worse"


def test_a_proved_loss_within_the_tolerance_counts_only_in_balanced_accuracy():
    assert passes(pair((0, "x", 20_000, 0.9, 0.86), (0, "y", 20_000, 0.8, 0.84)))
    assert named(pair((0, "x", 20_000, 0.9, 0.88)), "worse") == ["balanced accuracy"]


@pytest.mark.parametrize("items", [1, 2, 1000])
def test_a_model_holds_every_figure_against_itself(items):
    logs = pair((0, "x", items, 0.7, 0.7), (1, None, items, 0.7, 0.7), subjects=1)
    changes = compare_models(*logs)
    assert [change.name for change in changes[-2:]] == ["unknown", "x"]
    assert {(change.finding, change.margin) for change in changes} == {("held", None)}


def test_without_subjects_the_test_is_mcnemars():
    before = np.repeat([True, False, True], [30, 14, 56])
    after = np.repeat([False, True, True], [30, 14, 56])
    test = PairedTests.accuracy(PairedItems(before, after, np.zeros(100, int), np.arange(100)))
    assert test.chance(test.loss) == pytest.approx(norm.sf((30 - 14) / 44**0.5))


@pytest.mark.parametrize(
    "layout",
    [
        Layout(classes=100, other_groups=40),
        Layout(nesting="class", subjects=1),
        Layout(nesting="class", subjects=2, subject_effect=0.05),
    ],
    ids=["small classes and groups", "one subject a class", "two subjects a class"],
)
def test_equal_models_pass_and_a_loss_in_a_group_of_200_does_not(layout):
    """`python -m benchmarks.gate` measures this closely, on many more layouts."""
    refused, stopped = outcome_rates(layout, runs=80)
    assert refused <= 0.075 and stopped <= 0.1
    assert outcome_rates(layout, runs=20, loss=0.2)[1] >= 0.95


@pytest.mark.parametrize("others_gain", [0, 0.1])
def test_a_group_that_is_worse_in_one_class_alone_is_named(others_gain):
    fell = (0, "fell", 4750, 0.95, 0.95), (1, "fell", 250, 0.8, 0)
    rest = (0, "rest", 14_000, 0.95, 0.95), (1, "rest", 3000, 0.7, 0.7 + others_gain)
    assert ("fell", "b") in worse_cells(pair(*fell, *rest))


@pytest.mark.parametrize(
    "cells",
    [
        [(4000, 0.9, 0.6), (1000, 0.7, 0.73), (3, 0, 1)],
        [(4000, 0.9, 0.75), (1000, 0.7, 0.5), (1, 0, 1)],
        [(1000, 0.95, 0.55), *[(1000, 0.8, 0.9)] * 5, (1, 0, 0)],
        [(4000, 0.95, 0.1), (1000, 0.9, 0.9), (100, 0, 0.5), (100, 0.2, 0.6)],
    ],
)
def test_a_few_items_or_a_missed_class_do_not_excuse_any_loss(cells):
    assert not passes(pair(*((code, "x", *cell) for code, cell in enumerate(cells))))
