import io
from dataclasses import replace

import numpy as np

from evenhand.core.categorical import MISSING, Categorical
from evenhand.core.metrics import RecentFigures, figures
from evenhand.core.metrics.summary import MAX_LISTED
from evenhand.core.metrics.timeline import MAX_STEPS
from evenhand.core.prediction_log import PredictionLog
from tests.figures.logs import outcomes, random_log

DAY = 86_400
REFERENCE = outcomes([0, 1])


def labelled(*logs):
    recent = RecentFigures(REFERENCE)
    for log in logs:
        recent.observe(log)
        recent.observe_labels(log)
    return recent


def good_month():
    return outcomes(np.zeros(50_000), time=np.linspace(0, 30 * DAY, 50_000))


def bad_hour():
    return outcomes(np.ones(1_200), time=30 * DAY + np.linspace(3_601, 7_200, 1_200))


def test_a_good_month_cannot_hide_a_bad_hour():
    traffic = labelled(good_month(), bad_hour()).traffic()
    assert (traffic.figures.error.estimate, traffic.figures.error.rows) == (1, 1_200)
    assert traffic.labels == 51_200


def test_old_labels_that_come_late_do_not_push_out_newer_ones():
    assert labelled(bad_hour(), good_month()).traffic().figures.error.estimate == 1


def test_slow_traffic_keeps_enough_rows_to_say_something():
    assert labelled(good_month()).traffic().figures.error.rows == 1_000


def test_a_corrected_label_replaces_the_first():
    log = replace(random_log(0, classes=2, subjects=50), time=np.arange(600.0) // 2)
    mistaken = replace(log, label=np.where(np.arange(600) < 99, 1 - log.label, log.label))
    corrected, direct = RecentFigures(log), RecentFigures(log)
    corrected.observe_labels(mistaken)
    corrected.traffic()
    corrected.retract_labels(mistaken[:99])
    corrected.observe_labels(log[:99])
    direct.observe_labels(log)
    assert corrected.traffic() == direct.traffic()


def test_label_coverage_is_of_all_traffic_and_by_group():
    site = Categorical.of(["watched", "neglected"] * 10_000)
    log = outcomes(np.zeros(20_000), groups={"site": site})
    recent = RecentFigures(REFERENCE)
    recent.observe(log)
    recent.observe_labels(log[:4_000:2])
    recent.observe_labels(outcomes([1], groups={"site": Categorical.of(["named later"])}))
    groups = recent.traffic().figures.attributes["site"].groups
    coverage = {name: of.label_coverage for name, of in groups.items()}
    assert coverage == {"watched": 0.2, "neglected": 0, "named later": None}
    assert groups["neglected"].error is None


def test_labels_that_are_nearly_all_errors_are_flagged_once_there_are_enough():
    assert "biased" in figures(outcomes([1] * 38 + [0] * 2)).label_warning
    assert figures(outcomes([1] * 3)).label_warning is None
    assert figures(outcomes([1, 0] * 500)).label_warning is None


def test_a_restored_state_goes_on_as_the_original():
    log = replace(random_log(1, labelled=0.5, subjects=30), time=np.arange(600.0))
    recent = RecentFigures(log)
    recent.observe(log[:400])
    recent.observe_labels(log[:400])
    np.savez(file := io.BytesIO(), **recent.state())
    restored = RecentFigures.restore(log, dict(np.load(io.BytesIO(file.getvalue()))))
    for each in (recent, restored):
        each.observe(log[400:])
        each.observe_labels(log[400:])
    assert restored.traffic() == recent.traffic()


def test_the_history_is_bounded_and_skips_rows_without_a_time():
    time = np.where(np.arange(50_000) % 7, np.arange(50_000.0), np.nan)
    history = labelled(outcomes(np.ones(50_000), time=time)).traffic().history
    assert len(history) == MAX_STEPS + 1
    assert history[-1].shares == {"b": 1}
    assert history[-1].end >= 49_999


def test_no_rows_give_no_figures_rather_than_zeros():
    found = RecentFigures(REFERENCE).traffic().figures
    assert (found.predictions, found.classes) == (0, {})
    assert found.accuracy is found.balanced_accuracy is found.label_coverage is None


def test_a_class_that_a_group_lacks_opens_no_gap():
    truth = np.array([0, 1, 2, 0, 1], np.int32)
    log = PredictionLog(
        ("a", "b", "c", "never"), truth, label=truth, groups={"g": Categorical.of("xxxyy")}
    )
    found = figures(log)
    assert found.attributes["g"].equalized_odds_gap.difference == 0
    assert (found.balanced_accuracy, list(found.classes)) == (1, ["a", "b", "c"])


def test_one_group_has_no_gaps_and_a_missing_one_is_unknown():
    of = figures(outcomes([0, 1], groups={"g": Categorical.of([None, None])})).attributes["g"]
    assert list(of.groups) == ["unknown"]
    assert of.error_gap is of.demographic_parity_gap is of.equalized_odds_gap is None


def test_a_group_whose_inputs_are_all_refused_does_not_vanish():
    log = outcomes([0, 0, MISSING, MISSING], groups={"g": Categorical.of("xxyy")})
    refused = figures(log).attributes["g"].groups["y"]
    assert (refused.predictions, refused.unusable.estimate, refused.error) == (0, 1, None)


def test_a_thousand_classes_list_each_groups_worst():
    log = random_log(0, rows=30_000, classes=1_000, groups=10)
    groups = figures(log).attributes["site"].groups
    assert sum(len(of.classes) for of in groups.values()) <= MAX_LISTED + 10
    alone = figures(replace(log[log.groups["site"].codes == 0], groups={}))
    assert groups["g0"].worst_recall.estimate == alone.worst_recall.estimate
    assert groups["g0"].balanced_accuracy == alone.balanced_accuracy
