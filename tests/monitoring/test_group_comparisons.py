"""Selection rates, gaps in rare errors, and crossings that nobody declared."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

from evenhand.core.categorical import MISSING, Categorical
from evenhand.core.outcomes import NO_OUTCOMES, Outcomes
from evenhand.core.prediction_log import concatenate
from evenhand.core.tolerances import Tolerances
from evenhand.monitoring.detection.monitor import ModelMonitor
from evenhand.monitoring.detection.proportions import kl_divergence, likelihood_ratio_of_factor
from harness.decisions import decisions, one_cell, selections
from harness.streams import blend, timed, unscored

YES = Outcomes(favourable="yes")


@pytest.fixture
def random():
    return np.random.default_rng(3)


def named(alerts, name):
    return [f"{a.attribute}={a.group}" for a in alerts if a.alert == name and a.group]


def watching(log, outcomes=YES, **options):
    return ModelMonitor(log[:3000], outcomes=outcomes, **options)


def test_the_ratios_likelihood_is_that_of_the_likeliest_pair(random):
    for n, m, a, b in random.uniform([5, 5, 0, 0], [900, 900, 1, 1], (50, 4)):
        best = minimize_scalar(
            lambda p, n=n, m=m, a=a, b=b: n * kl_divergence(a, 1.25 * p) + m * kl_divergence(b, p),
            bounds=(0, 0.8),
            options={"xatol": 1e-10},
        )
        assert likelihood_ratio_of_factor(a, n, b, m, 1.25) == pytest.approx(best.fun, abs=1e-4)


def test_a_seldom_selected_group_is_named_without_labels_and_recovers(random):
    unfair = selections(4000, random, [0.2, 0.05])
    monitor = watching(unfair)
    (alert,) = monitor.observe(unfair)
    assert (alert.alert, alert.group, alert.class_) == ("SelectionRateGap", "a1", "yes")
    assert "for a0: an impact ratio of 0." in alert.message
    monitor.observe(selections(10_000, random, [0.2, 0.17]))
    assert named(monitor.status().alerts, "SelectionRateGap") == []


def test_a_ratio_of_085_is_silent(random):
    log = unscored(selections(1_000_000, random, [0.4, 0.34]))
    assert watching(log).observe(log) == []


def test_the_rule_is_against_the_most_favoured_group_and_not_the_average(random):
    log = selections(30_000, random, [0.6, 0.36, 0.36, 0.36, 0.36, 0.36])
    assert sorted(named(watching(log).observe(log), "SelectionRateGap")) == [
        f"a=a{code}" for code in range(1, 6)
    ]


def test_the_favourable_class_need_not_be_the_positive_one(random):
    log = selections(5000, random, [0.7, 0.3])
    raised = watching(log, Outcomes(favourable="no")).observe(log)
    assert named(raised, "SelectionRateGap") == ["a=a0"]


def test_rows_without_a_group_are_neither_judged_nor_a_yardstick(random):
    log = selections(20_000, random, [0.3, 0.3, 0.9, 0.02])
    codes = log.groups["a"].codes
    for hidden in (2, 3):
        own = np.where(codes == hidden, MISSING, codes).astype(np.int32)
        some = replace(log, groups={"a": Categorical(own, log.groups["a"].values)})
        some = some[codes != 5 - hidden]
        assert watching(some).observe(some) == []


def test_without_a_favourable_class_the_verdict_says_what_is_not_judged(random):
    log = selections(5000, random, [0.2, 0.05])
    monitor = watching(log, NO_OUTCOMES)
    assert monitor.observe(log) == []
    assert "impact ratio of a=a1 for yes is 0.2" in monitor.status().verdict
    assert "not judged" in monitor.status().verdict


@pytest.mark.parametrize(
    ("before", "outcomes", "alert"),
    [
        (0.2, YES, "SelectionRateGap"),
        (0.2, NO_OUTCOMES, "ClassMixDrift"),
        (0.4, YES, "ClassMixDrift"),
    ],
)
def test_one_groups_rate_halving_is_named(before, outcomes, alert, random):
    healthy = selections(12_000, random, [0.2, before, 0.2])
    monitor = watching(healthy, outcomes)
    assert named(monitor.observe(healthy), alert) == []
    raised = monitor.observe(selections(12_000, random, [0.2, before / 2, 0.2]))
    assert named(raised, alert) == ["a=a1"]


def test_everyones_rate_halving_names_no_group(random):
    log = concatenate([selections(30_000, random, [rate] * 3) for rate in (0.3, 0.15)])
    assert [alert for alert in watching(log).observe(log) if alert.group] == []


def test_batches_and_restarts_do_not_move_a_selection_alert(random):
    log = timed(selections(6000, random, one_cell(0.4, 0.05)), 10)
    whole = watching(log).observe(log)
    monitor, raised = watching(log), []
    for start in range(0, len(log), 700):
        raised += monitor.observe(log[start : start + 700])
        monitor = watching(log, state=monitor.state())
    assert named(whole, "SelectionRateGap") == ["a&b=a1&b2"]
    assert [(a.alert, a.row) for a in raised] == [(a.alert, a.row) for a in whole]
    assert watching(log, Outcomes(favourable="no"), state=monitor.state()).status().alerts == []


def test_old_rows_raise_no_lasting_selection_alert(random):
    old = timed(selections(3000, random, [0.3, 0.05]), 1)
    monitor = watching(old)
    assert monitor.observe(old)
    monitor.start_afresh(after=0)
    now = timed(selections(500, random, [0.2, 0.2]), 1, start=1.9e9)
    assert named(monitor.observe(now) + monitor.status().alerts, "SelectionRateGap") == []


def test_a_doubling_of_rare_errors_is_a_gap_and_less_is_not(random):
    rare = {"shape": (2, 1), "false_negatives": 0.1}
    log = unscored(decisions(50_000, random, false_positives=[[0.01], [0.05]], **rare))
    (alert,) = watching(log, NO_OUTCOMES).observe_labels(log)
    assert (alert.alert, alert.group) == ("GroupErrorGap", "a1")
    assert "the false-positive rate is" in alert.message
    log = unscored(decisions(200_000, random, false_positives=[[0.01], [0.017]], **rare))
    assert watching(log, NO_OUTCOMES).observe_labels(log) == []


def test_a_gap_in_one_crossing_is_named_within_twice_the_labels_of_declaring_it(random):
    table, rows = one_cell(0.15, 0.31), {}
    logs = [
        unscored(decisions(30_000, random, false_positives=table, false_negatives=table))
        for _ in range(5)
    ]
    for crossed in ([], [["b", "a"]]):
        tolerances = Tolerances(intersections=crossed)
        raised = [a for log in logs for a in ModelMonitor(log[:3000], tolerances).play(log)]
        assert {alert.group for alert in raised} == {"b2&a1" if crossed else "a1&b2"}
        rows[bool(crossed)] = np.median([alert.row for alert in raised])
    assert rows[False] <= 2 * rows[True]


def test_a_gap_of_one_attribute_names_none_of_its_crossings(random):
    by_a = np.array([[0.4], [0.15], [0.15], [0.15]])
    log = unscored(decisions(100_000, random, false_positives=by_a, false_negatives=by_a))
    assert named(watching(log, NO_OUTCOMES).observe_labels(log), "GroupErrorGap") == ["a=a0"]


def test_equal_crossings_are_silent(random):
    log = unscored(decisions(500_000, random))
    assert watching(log).play(log) == []


def test_a_crossings_alert_ends_when_its_gap_does(random):
    table = one_cell(0.15, 0.33)
    log = unscored(decisions(20_000, random, false_positives=table, false_negatives=table))
    monitor = watching(log, NO_OUTCOMES)
    assert "a&b=a1&b2" in named(monitor.play(log), "GroupErrorGap")
    monitor.play(unscored(decisions(40_000, random)))
    assert monitor.status().alerts == []


@pytest.mark.parametrize(("share", "rates"), [(0.03, [0.1, 0.7]), (0.01, [0, 0.5])])
def test_a_small_favoured_group_keeps_the_alert_on_and_is_the_yardstick(share, rates, random):
    pool = unscored(selections(20_000, random, rates))
    log = blend(*(pool[pool.groups["a"].codes == code] for code in (0, 1)), share, 60_000, random)
    log = replace(log, groups={"a": log.groups["a"]})
    monitor = watching(log)
    assert named(monitor.observe(log), "SelectionRateGap") == ["a=a0"]
    status = monitor.status()
    assert named(status.alerts, "SelectionRateGap") == ["a=a0"]
    assert status.figures.attributes["a"].groups["a0"].impact_ratio.estimate < 0.25


def test_a_low_ratio_that_is_not_yet_proved_is_in_the_verdict(random):
    log = selections(500, random, [0.3, 0.15])
    monitor = watching(log)
    assert monitor.observe(log) == []
    assert "which is not yet proved to be under 0.8" in monitor.status().verdict


def test_a_groups_drift_ends_with_the_favourable_class_that_it_was_of(random):
    log = concatenate([selections(12_000, random, [0.2, rate, 0.2]) for rate in (0.4, 0.2)])
    log = replace(unscored(log), classes=("no", "yes", "maybe"))
    monitor = watching(log)
    assert named(monitor.observe(log), "ClassMixDrift") == ["a=a1"]
    for outcomes, left in ((YES, ["a=a1"]), (NO_OUTCOMES, [])):
        restored = watching(log, outcomes, state=monitor.state())
        assert named(restored.status().alerts, "ClassMixDrift") == left


def test_the_status_says_when_rows_are_judged_at_another_threshold_than_the_reference(random):
    log = decisions(3000, random)
    reference = replace(log, predicted=(log.scores[:, 1] >= 0.3).astype(np.int32))
    monitor = ModelMonitor(reference)
    monitor.observe(reference)
    assert not monitor.status().figures.outcomes.threshold_is_default
    monitor.observe(log)
    assert monitor.status().figures.outcomes.threshold_is_default
