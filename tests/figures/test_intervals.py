from dataclasses import replace

import numpy as np
import pytest

from evenhand.core.categorical import MISSING, Categorical
from evenhand.core.metrics import figures
from evenhand.core.metrics.intervals import anytime_interval, fixed_interval
from evenhand.core.metrics.tally import Tally
from harness.interval_coverage import clustered_coverage, sequential_coverage
from tests.figures.logs import outcomes, random_log


def width(rate):
    return rate.upper - rate.lower


@pytest.mark.parametrize("error", [0.02, 0.34])
def test_under_constant_watching_only_the_anytime_interval_keeps_its_promise(error):
    plan = {"runs": 500, "rows": 3_000, "window": 1_000}
    assert sequential_coverage(anytime_interval, error, **plan) >= 0.95
    assert sequential_coverage(fixed_interval, error, **plan) < 0.6


def test_intervals_cover_when_subjects_differ():
    held = clustered_coverage(runs=200, subjects=30, rows=60, correlation=0.3)
    assert held["subjects ignored"] < 0.6
    assert 0.91 <= held["fixed"] < 0.995
    assert held["anytime"] >= 0.97


@pytest.mark.parametrize("interval", [fixed_interval, anytime_interval])
def test_no_events_or_only_events_still_leave_doubt(interval):
    lower, upper = interval(np.array([0.0, 1.0]), np.array([20.0, 20.0]))
    assert (lower[0], upper[1]) == pytest.approx((0, 1), abs=1e-9)
    assert 0.1 < upper[0] == pytest.approx(1 - lower[1], abs=1e-6)


def test_frames_that_repeat_one_another_are_worth_one_row_a_subject():
    wrong = np.arange(40) % 4 == 0
    subject = np.repeat(np.arange(1, 41, dtype=np.uint64), 300)
    frames = figures(outcomes(np.repeat(wrong, 300), subject=subject)).error
    assert frames.rows == 12_000
    assert width(frames) == pytest.approx(width(figures(outcomes(wrong)).error))


def test_one_row_for_each_subject_is_the_same_as_no_subjects():
    log = random_log(0)
    assert figures(replace(log, subject=np.arange(len(log), dtype=np.uint64))) == figures(log)


def test_a_lone_camera_gains_weight_with_time_but_a_returning_speaker_does_not():
    wrong, time = np.random.default_rng(0).random(6_000) < 0.3, np.arange(6_000.0) * 10
    camera = outcomes(wrong, subject=np.ones(6_000, np.uint64))
    assert width(figures(camera).error) > 0.8
    assert width(figures(replace(camera, time=time)).error) < 0.04
    speakers = replace(camera, subject=np.arange(6_000, dtype=np.uint64) % 30 + 1)
    assert figures(replace(speakers, time=time)).error == figures(speakers).error


@pytest.mark.parametrize(("classes", "subjects"), [(3, 12), (60, 150)])
def test_the_sums_equal_their_definition(classes, subjects):
    log = random_log(classes, rows=300, classes=classes, labelled=0.7, subjects=subjects)
    log = replace(log, subject=log.subject + 1)
    tally = Tally(log.classes)
    tally.add(log)
    here, labelled = log.groups["site"].codes == 1, log.label != MISSING
    for code in range(classes):
        true, claimed = log.label == code, log.predicted == code
        for rate, rows, event in [
            ("share", here, claimed),
            ("recall", here & true, claimed),
            ("precision", here & labelled & claimed, true),
            ("false_positive_rate", here & labelled & ~true, claimed),
        ]:
            m, e = (np.bincount(log.subject.astype(int), w) for w in (rows, rows & event))
            expected = [m.sum(), e.sum(), m @ m, m @ e, e @ e]
            assert tally.sums["site"]["g1"][rate][:, code].tolist() == expected, rate


def test_the_widest_of_many_chance_gaps_is_not_called_sure_but_a_real_one_is():
    group = np.arange(6_000, dtype=np.int32) % 60
    groups = {"g": Categorical(group, tuple(map(str, range(60))))}

    def sure(seed, error):
        wrong = np.random.default_rng(seed).random(6_000) < error
        return figures(outcomes(wrong, groups=groups)).attributes["g"].error_gap.at_least

    assert sum(sure(seed, 0.3) > 0 for seed in range(20)) <= 1
    assert 0.1 < sure(0, np.where(group == 7, 0.8, 0.3)) < 0.5
