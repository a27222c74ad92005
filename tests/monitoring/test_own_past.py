"""The second baseline: what the deployment, and each of its groups, did while it was healthy."""

import re
from dataclasses import replace

import numpy as np
import pytest

from evenhand.core.prediction_log import concatenate
from evenhand.monitoring.detection.monitor import ModelMonitor
from harness.census import FALL_ROW, census
from harness.streams import (
    Synthetic,
    blend,
    crowd,
    draw,
    fainter,
    from_logits,
    half_lost,
    mistaken,
    nearly_constant,
    noisier,
    sites,
    timed,
    unlabelled,
    unscored,
)

MODEL = Synthetic(7)
REFERENCE, HEALTHY = (MODEL.sample(n, np.random.default_rng(n)) for n in (3000, 20_000))
BROKEN = MODEL.sample(5000, np.random.default_rng(1), fault=nearly_constant)
REFERENCES = {"large": REFERENCE, "small": REFERENCE[:200], "unlabelled": unlabelled(REFERENCE)}


@pytest.fixture
def random():
    return np.random.default_rng(2)


def accuracy_of(log):
    return (log.label == log.predicted).mean()


def names(alerts):
    return [alert.alert for alert in alerts]


def drifting(alerts):
    return sorted(alert.group for alert in alerts if alert.alert == "GroupDrift")


@pytest.mark.parametrize("reference", REFERENCES)
def test_a_fall_of_ten_points_alerts_within_5000_labels(reference, random):
    monitor, pool = ModelMonitor(REFERENCES[reference]), unscored(HEALTHY[:5000])
    assert monitor.observe_labels(draw(pool, 10_000, random)) == []
    raised = monitor.observe_labels(draw(mistaken(pool, 0.1, random), 5000, random))
    assert "AccuracyDropped" in names(raised)


@pytest.mark.parametrize("reference", REFERENCES)
def test_a_slow_slide_is_not_absorbed(reference, random):
    log = draw(unscored(HEALTHY), 200_000, random)
    accuracy = (log.label == log.predicted).mean()
    spoiled = random.random(len(log)) < np.linspace(0, 0.2 / accuracy, len(log))
    wrong = (log.label + random.integers(1, 7, len(log))) % 7
    log = replace(log, predicted=np.where(spoiled, wrong, log.predicted).astype(np.int32))
    monitor = ModelMonitor(REFERENCES[reference])
    assert names(monitor.observe_labels(log)).count("AccuracyDropped") == 1
    assert "AccuracyDropped" in names(monitor.status().alerts)


def test_a_long_fault_does_not_become_the_past(random):
    monitor = ModelMonitor(REFERENCES["unlabelled"])
    monitor.observe_labels(draw(HEALTHY, 3000, random))
    monitor.observe_labels(draw(unscored(mistaken(HEALTHY[:5000], 0.2, random)), 100_000, random))
    assert "AccuracyDropped" in names(monitor.status().alerts)


def test_a_small_reference_does_not_hide_a_change(random):
    monitor = ModelMonitor(REFERENCES["small"])
    assert monitor.observe(draw(HEALTHY, 3000, random)) == []
    assert monitor.observe(MODEL.sample(200, random, fault=fainter))


@pytest.mark.parametrize(("versioned", "cause"), [(True, "inputs"), (False, "unknown")])
def test_a_version_that_was_healthy_is_not_blamed(versioned, cause):
    raised = ModelMonitor(REFERENCE, versioned=versioned).observe(concatenate([HEALTHY, BROKEN]))
    assert {alert.cause for alert in raised if alert.severity != "info"} == {cause}
    assert {a.cause for a in ModelMonitor(REFERENCE, versioned=True).observe(BROKEN)} <= {
        "unknown",
        "population",
    }


@pytest.mark.parametrize("groups", [2, 5, 40])
def test_a_fault_of_every_group_is_no_groups_drift(groups, random):
    scenes = [sites([pool] * groups, 6000, random) for pool in (HEALTHY, BROKEN, HEALTHY)]
    raised = ModelMonitor(REFERENCE).observe(concatenate(scenes))
    assert "ModelDegraded" in names(raised)
    assert drifting(raised) == []


def test_a_group_drifts_once_and_recovers(random):
    monitor = ModelMonitor(REFERENCE)
    scenes = [sites([pool, *[HEALTHY] * 19], 20_000, random) for pool in (HEALTHY, BROKEN, HEALTHY)]
    assert drifting(monitor.observe(concatenate(scenes[:2]))) == ["0"]
    losses = monitor.status().group_losses["site"]
    assert losses.pop("0").estimate > 0.2
    assert max(loss.estimate for loss in losses.values()) < 0.03
    assert monitor.observe(scenes[2]) == []
    assert monitor.status().alerts == []


def test_a_group_that_differs_or_mends_or_meets_a_new_crowd_does_not_drift(random):
    faint, happy = MODEL.sample(5000, random, fault=fainter), crowd(HEALTHY, 3, 0.7, 5000, random)
    scenes = [[faint, faint, HEALTHY, *[HEALTHY] * 7], [faint, HEALTHY, happy, *[HEALTHY] * 7]]
    log = concatenate([sites(pools, 30_000, random) for pools in scenes])
    assert drifting(ModelMonitor(REFERENCE).observe(log)) == []


def test_late_labels_end_a_warning_and_a_real_fault_raises_it_again(random):
    flatter = from_logits(HEALTHY.classes, 0.4 * np.log(HEALTHY.scores + 1e-9), HEALTHY.label)
    log = timed(concatenate([HEALTHY[:3000], flatter[3000:], BROKEN]), 10)
    monitor = ModelMonitor(REFERENCE)
    assert "ModelDegraded" in names(monitor.observe(log[:8000]))
    monitor.observe_labels(log[3000:8000])
    assert "ModelDegraded" not in names(monitor.status().alerts)
    assert "ModelDegraded" not in names(monitor.observe(log[8000:20_000]))
    status = monitor.status()
    assert "labels showed no loss" in status.verdict
    assert status.estimated_loss.estimate < 0.01
    assert status.estimated_accuracy == pytest.approx(
        (log.label == log.predicted)[:20_000].mean(), abs=0.03
    )
    assert "ModelDegraded" in names(monitor.observe(log[20_000:]))


def test_real_traffic_is_silent_until_its_real_fall(data):
    reference, log = census(data)
    raised = ModelMonitor(reference).play(log)
    assert min(alert.row for alert in raised) > FALL_ROW
    found = {alert.alert for alert in raised if alert.row < FALL_ROW + 1000}
    assert found >= {"ModelDegraded", "AccuracyDropped"}


def test_a_slight_change_does_not_become_the_past(random):
    later = from_logits(HEALTHY.classes, 0.85 * np.log(HEALTHY.scores + 1e-9), HEALTHY.label)
    monitor = ModelMonitor(REFERENCES["small"])
    raised = monitor.observe(concatenate([HEALTHY[:3000], draw(later, 30_000, random)]))
    assert names(raised) == names(monitor.status().alerts) == ["OutputDrift"]
    assert monitor.status().estimated_loss.estimate > 0.015


def test_labels_vouch_only_for_the_outputs_that_they_were_given_on(random):
    def flatter(log):
        return from_logits(log.classes, 0.4 * np.log(log.scores + 1e-9), log.label)

    monitor = ModelMonitor(REFERENCE)
    monitor.play(concatenate([HEALTHY[:3000], flatter(HEALTHY[3000:8000])]))
    assert names(monitor.status().alerts) == ["OutputDrift"]
    assert "ModelDegraded" in names(monitor.observe(MODEL.sample(3000, random, fault=half_lost)))


def test_an_ordinary_recovery_approves_nothing(random):
    monitor = ModelMonitor(REFERENCE)
    monitor.play(concatenate([HEALTHY[:3000], MODEL.sample(400, random, fault=fainter), HEALTHY]))
    assert monitor.observe(BROKEN[:100])[0].alert == "ModelDegraded"


def test_a_crowd_that_has_gone_is_no_baseline_for_the_class_mix(random):
    usual = crowd(HEALTHY, 0, 0.2, 20_000, random)
    monitor = ModelMonitor(REFERENCE)
    monitor.observe(concatenate([usual[:1000], crowd(HEALTHY, 3, 0.7, 3000, random), usual[:1000]]))
    assert monitor.observe(usual) == []
    assert monitor.status().alerts == []


@pytest.mark.parametrize("groups", [1, 5])
def test_a_crowd_that_has_gone_is_no_loss(groups, random):
    slight = MODEL.sample(8000, random, fault=lambda inputs: 0.85 * inputs)
    scenes = [(HEALTHY, 1000), (crowd(HEALTHY, 3, 0.7, 9000, random), 14_000), (HEALTHY, 20_000)]
    monitor = ModelMonitor(REFERENCE)
    for pool, rows in scenes:
        monitor.observe(sites([pool, *[HEALTHY] * (groups - 1)], rows, random))
    raised = monitor.observe(sites([slight, *[HEALTHY] * (groups - 1)], 4000 * groups, random))
    assert [alert.alert for alert in raised if alert.severity != "info"] == []


def test_all_of_a_collapsed_groups_change_is_a_loss(random):
    stuck, monitor = HEALTHY[HEALTHY.predicted == 2], ModelMonitor(REFERENCE)
    for pool in (HEALTHY, stuck):
        monitor.observe(sites([pool, *[HEALTHY] * 9], 20_000, random))
    loss = monitor.status().group_losses["site"]["0"]
    assert loss.estimate == pytest.approx(
        (HEALTHY.label == HEALTHY.predicted).mean() - 1 / 7, abs=0.1
    )


@pytest.mark.parametrize("healthy_rows", [0, 300, 1000, 5000])
@pytest.mark.parametrize("stuck_rows", [300, 6000])
def test_a_groups_collapse_stays_out_of_its_past(healthy_rows, stuck_rows, random):
    stuck, monitor = HEALTHY[HEALTHY.predicted == 2], ModelMonitor(REFERENCE)
    if healthy_rows:
        monitor.observe(sites([HEALTHY] * 5, 5 * healthy_rows, random))
    monitor.observe(sites([stuck, *[HEALTHY] * 4], 5 * stuck_rows, random))
    loss = monitor.status().group_losses["site"].get("0")
    if healthy_rows:
        assert loss.estimate == pytest.approx(accuracy_of(HEALTHY) - 1 / 7, abs=0.12)
    else:
        assert loss is None

    monitor.observe(sites([HEALTHY] * 5, 15_000, random))
    assert monitor.status().alerts == []
    faulty = MODEL.sample(8000, random, fault=half_lost)
    raised = monitor.observe(sites([faulty, *[HEALTHY] * 4], 10_000, random))
    assert ("GroupDrift", "0") in [(alert.alert, alert.group) for alert in raised]


@pytest.mark.parametrize("healthy_rows", [100, 1000])
def test_a_fault_of_all_traffic_stays_out_of_the_groups_pasts(healthy_rows, random):
    faulty, monitor = MODEL.sample(8000, random, fault=half_lost), ModelMonitor(REFERENCE)
    monitor.observe(sites([HEALTHY] * 5, 5 * healthy_rows, random))
    monitor.observe(sites([faulty] * 5, 50_000, random))
    losses = monitor.status().group_losses.get("site", {})
    assert len(losses) == 5 or healthy_rows == 100
    for loss in losses.values():
        assert loss.estimate == pytest.approx(accuracy_of(HEALTHY) - accuracy_of(faulty), abs=0.07)

    monitor.observe(sites([HEALTHY] * 5, 25_000, random))
    raised = monitor.observe(sites([faulty, *[HEALTHY] * 4], 10_000, random))
    assert ("GroupDrift", "0") in [(alert.alert, alert.group) for alert in raised]


@pytest.mark.parametrize("share", [1 / 7, 0.7])
def test_noise_that_raises_a_groups_confidence_has_its_loss_in_the_range(share, random):
    own, noisy = (
        MODEL.sample(12_000, random, shares=MODEL.favouring(1, share), **fault)
        for fault in ({}, {"fault": noisier})
    )
    monitor = ModelMonitor(REFERENCE)
    monitor.observe(sites([own, *[HEALTHY] * 4], 22_500, random))
    monitor.observe(sites([noisy, *[HEALTHY] * 4], 25_000, random))
    loss = monitor.status().group_losses["site"]["0"]
    assert loss.lower <= accuracy_of(own) - accuracy_of(noisy) <= loss.upper


def test_a_changed_class_mix_says_what_it_would_cost_as_a_fault(random):
    monitor, happy = ModelMonitor(REFERENCE), crowd(HEALTHY, 3, 0.7, 3000, random)
    monitor.observe(unlabelled(concatenate([HEALTHY[:3000], happy])))
    (alert,) = monitor.status().alerts
    assert re.search(r"If the true classes have not changed, that costs about \d\d ", alert.message)


@pytest.mark.parametrize("seed", range(4))
def test_batches_do_not_change_what_a_young_past_leaves_out(seed):
    random = np.random.default_rng(seed)
    pools = [HEALTHY, HEALTHY, HEALTHY[HEALTHY.predicted == 2], BROKEN]
    scenes = [([HEALTHY] * 3, 600)] + [
        ([pools[own], *[pools[others]] * 2], random.integers(300, 2500))
        for own, others in random.integers(4, size=(6, 2))
    ]
    stream = unlabelled(concatenate([sites(of, rows, random) for of, rows in scenes]))
    results = []
    for size in (len(stream), 173):
        monitor = ModelMonitor(REFERENCE)
        raised = [
            (alert.row, alert.alert, alert.group or "")
            for start in range(0, len(stream), size)
            for alert in monitor.observe(stream[start : start + size])
        ]
        losses = monitor.status().group_losses.get("site", {})
        results.append(
            (sorted(raised), {name: round(own.estimate, 2) for name, own in losses.items()})
        )
    assert results[0][0]
    assert results[0] == results[1]


def scaled(factor, random, **options):
    """Outputs that are more or less confident, and as accurate."""
    return MODEL.sample(9000, random, fault=lambda inputs: factor * inputs, **options)


def graver_than_info(alerts):
    return [(alert.alert, alert.group) for alert in alerts if alert.severity != "info"]


@pytest.mark.parametrize("factor", [0.9, 1.25])
@pytest.mark.parametrize("share", [1 / 7, 0.7])
def test_a_crowd_that_came_earlier_is_no_part_of_a_slight_change(factor, share, random):
    shares, monitor = MODEL.favouring(3, share), ModelMonitor(REFERENCE)
    monitor.observe(sites([HEALTHY] * 4, 6000, random))
    monitor.observe(sites([scaled(1, random, shares=shares)] * 4, 14_000, random))
    monitor = ModelMonitor(REFERENCE, state=monitor.state())
    raised = monitor.observe(sites([scaled(factor, random, shares=shares)] * 4, 8000, random))
    assert graver_than_info(raised) == []
    assert monitor.status().estimated_loss.estimate < 0.05


@pytest.mark.parametrize("others", [BROKEN, HEALTHY[HEALTHY.predicted == 2]])
def test_a_groups_own_fault_outlasts_a_recovery_of_all_traffic(others, random):
    faulty, monitor = MODEL.sample(8000, random, fault=half_lost), ModelMonitor(REFERENCE)
    monitor.observe(sites([HEALTHY] * 20, 7000, random))
    for rest, rows in ((HEALTHY, 20_000), (others, 1000), (HEALTHY, 30_000)):
        monitor.observe(sites([faulty, *[rest] * 19], rows, random))
        assert ("GroupDrift", "0") in graver_than_info(monitor.status().alerts)


def test_labels_that_clear_all_traffic_clear_its_groups(random):
    monitor, changed = ModelMonitor(REFERENCE), sites([scaled(0.4, random)] * 5, 20_000, random)
    log = timed(concatenate([sites([HEALTHY] * 5, 5000, random), changed]), 10)
    assert ("ModelDegraded", None) in graver_than_info(monitor.observe(log[:8000]))
    monitor.observe_labels(log[5000:8000])
    monitor.observe(log[8000:])
    assert graver_than_info(monitor.status().alerts) == []


def test_a_fault_that_became_history_leaves_the_groups_pasts(random):
    faulty, monitor = MODEL.sample(8000, random, fault=half_lost), ModelMonitor(REFERENCE)
    scenes = ([HEALTHY] * 5, 500), ([faulty] * 5, 25_000), ([HEALTHY] * 5, 15_000)
    scenes += (([faulty, *[HEALTHY] * 4], 10_000),)
    log = timed(concatenate([sites(*scene, random) for scene in scenes]), 10)
    monitor.observe(log[:25_500])
    monitor.start_afresh(after=0)
    assert ("GroupDrift", "0") in graver_than_info(monitor.observe(log[25_500:]))


@pytest.mark.parametrize("seed", range(3))
def test_a_warning_that_was_long_in_coming_ends_soon_after_the_repair(seed):
    random, monitor = np.random.default_rng(seed), ModelMonitor(REFERENCE)
    faulty = MODEL.sample(8000, random, fault=half_lost)
    monitor.observe(draw(HEALTHY, 5000, random))
    monitor.observe(blend(HEALTHY, faulty, 0.45, 12_000, random))
    assert "ModelDegraded" in names(monitor.status().alerts)
    monitor.observe(draw(HEALTHY, 3000, random))
    assert "ModelDegraded" not in names(monitor.status().alerts)
