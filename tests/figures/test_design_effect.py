import numpy as np
import pytest

from evenhand.core.metrics.design_effect import design_effect
from tests.figures.logs import outcomes


def effect(values, sizes):
    subject = np.repeat(np.arange(1, len(sizes) + 1, dtype=np.uint64), sizes)
    log = outcomes(np.zeros(len(subject)), subject=subject)
    return design_effect(log, np.asarray(values, float).reshape(len(log), -1))


@pytest.mark.parametrize("correlation", [0.05, 0.5])
def test_it_follows_kishs_formula_for_equal_clusters(correlation):
    random = np.random.default_rng(0)
    shared = random.normal(0, correlation**0.5, 2_000).repeat(20)
    values = shared + random.normal(0, (1 - correlation) ** 0.5, len(shared))
    assert effect(values, [20] * 2_000) == pytest.approx(1 + 19 * correlation, rel=0.1)


def test_rows_that_only_repeat_are_worth_one_a_subject():
    assert effect(np.arange(30).repeat(50), [50] * 30) == pytest.approx(50)


def test_one_row_for_each_subject_has_no_design_effect():
    assert effect(np.arange(30), [1] * 30) == 1


def test_the_column_that_depends_most_on_the_subject_counts_and_a_constant_one_does_not():
    alternating, by_subject = np.arange(300) % 2, np.arange(30).repeat(10)
    assert effect(np.column_stack([alternating, np.ones(300)]), [10] * 30) == 1
    assert effect(np.column_stack([alternating, by_subject]), [10] * 30) == pytest.approx(10)


def test_it_is_one_where_it_cannot_be_measured():
    assert effect(np.arange(50), [50]) == 1
    assert effect(np.zeros(50), [10] * 5) == 1
    assert design_effect(outcomes([0, 1]), np.eye(2)) == 1
    assert design_effect(outcomes([], subject=np.zeros(0, np.uint64)), np.zeros((0, 1))) == 1
