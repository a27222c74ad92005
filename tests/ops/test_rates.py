"""The service's rules on made-up traffic, from 500 requests a day to 10,000 a second.

Requests arrive at random, and times are in minutes. promtool evaluates the rules once a minute, or
every five where a case lasts for days.
"""

import re

import numpy as np
import pytest

from harness.prometheus import promtool, rules, write

HOUR, DAY = 60, 1440
RATES = {"500 a day": 500 / DAY, "4 a minute": 4, "10,000 a second": 600_000}
SPARSE, BUSY = RATES["500 a day"], RATES["10,000 a second"]
TARGET = 'job="evenhand",namespace="shop",instance="a",pod="a",model="faces",version="1"'
REQUESTS = 'http_request_duration_seconds_count{route="/predict",status="%d",'
BUCKET = 'http_request_duration_seconds_bucket{route="/predict",status="200",le="%s",'
PREDICTIONS, LABELS = 'predictions_total{class="a",', 'labels_total{class="a",'
FAULTS = "EvenhandErrors", "EvenhandUnavailable", "EvenhandSheddingLoad", "EvenhandNotRecording"

each_rate = pytest.mark.parametrize("rate", RATES.values(), ids=RATES)


def arrivals(rate, minutes, seed=0):
    return np.random.default_rng(seed).poisson(rate, minutes)


def between(start, end, minutes, *, every=None):
    """True from `start` to `end`, once or in each period."""
    time = np.arange(minutes) % (every or minutes)
    return (start <= time) & (time < end)


def with_fault(alert, requests, failed):
    """What each counter gains in each minute, when `failed` of the requests have this fault."""
    good = requests - failed
    if alert == "EvenhandNotRecording":
        return {"unrecorded_predictions_total{": failed, PREDICTIONS: good}
    if alert == "EvenhandSlow":
        return {BUCKET % "1.0": good, BUCKET % "2.5": requests, BUCKET % "+Inf": requests}
    return {REQUESTS % 200: good, REQUESTS % (500 if alert == "EvenhandErrors" else 503): failed}


def rules_behind(alert):
    """An alert's rule and those that it reads. With all of them, a week would take minutes."""
    needed, kept = {alert}, []
    for rule in reversed(rules()):
        if rule.get("alert", rule.get("record")) in needed:
            kept.insert(0, rule)
            needed |= set(re.findall(r"\w+:\w+:\w+", rule["expr"]))
    return kept


@pytest.fixture
def check(tmp_path):
    """Checks that an alert is off in every minute of some spans, and on in every one of others."""

    def check(alert, counters, *, off=(), on=()):
        step = 5 if len(next(iter(counters.values()))) > DAY else 1

        def times_on(start, end, count):
            firing = f'ALERTS{{alertname="{alert}",alertstate="firing",namespace="shop"}}'
            return {
                "expr": f"sum(count_over_time({firing}[{end - start}m30s])) or vector(0)",
                "eval_time": f"{end}m",
                "exp_samples": [{"labels": "{}", "value": count}],
            }

        series = [
            {"series": f"evenhand_{name}{TARGET}}}", "values": " ".join(map(str, gains.cumsum()))}
            for name, gains in counters.items()
        ]
        spans = [times_on(*span, 0) for span in off]
        spans += [times_on(start, end, end // step - (start - 1) // step) for start, end in on]
        write(tmp_path / "rules.yml", {"groups": [{"name": "all", "rules": rules_behind(alert)}]})
        case = {"interval": "1m", "input_series": series, "promql_expr_test": spans}
        cases = {"rule_files": ["rules.yml"], "evaluation_interval": f"{step}m", "tests": [case]}
        promtool("test", "rules", write(tmp_path / "cases.yml", cases))

    return check


@each_rate
@pytest.mark.parametrize("alert", [*FAULTS, "EvenhandSlow"])
def test_a_lasting_fault_is_one_alert_that_ends_after_it(check, alert, rate):
    requests = arrivals(rate, 300)
    counters = with_fault(alert, requests, requests * between(70, 250, 300))
    delay, recovery = (35, 27) if rate < 60 else (12, 11)
    check(alert, counters, off=[(0, 70), (250 + recovery, 299)], on=[(70 + delay, 250)])


@pytest.mark.parametrize("alert", [*FAULTS, "EvenhandSlow"])
def test_two_failures_in_sparse_traffic_tell_nobody(check, alert):
    failed = np.isin(np.arange(150), [70, 74]).astype(int)
    check(alert, with_fault(alert, arrivals(SPARSE, 150) + failed, failed), off=[(0, 149)])


@pytest.mark.parametrize("alert", ["EvenhandErrors", "EvenhandUnavailable", "EvenhandNotRecording"])
def test_a_minute_of_failures_does_not_page_even_once_the_traffic_stops(check, alert):
    requests = arrivals(BUSY, 150) * between(0, 90, 150)
    check(alert, with_fault(alert, requests, requests * between(70, 71, 150)), off=[(0, 149)])


@pytest.mark.parametrize("alert", FAULTS)
def test_a_batch_that_fails_within_a_minute_is_told(check, alert):
    requests = 500 * between(70, 71, 150)
    check(alert, with_fault(alert, requests, requests), off=[(0, 69), (100, 149)], on=[(77, 85)])


@pytest.mark.parametrize(("rate", "delay"), [(SPARSE, 90), (4, 17), (BUSY, 17)])
def test_steady_traffic_that_stops_is_told_for_as_long_as_it_stays_away(check, rate, delay):
    stop, end = 3 * HOUR, 11 * HOUR
    counters = {PREDICTIONS: arrivals(rate, end) * between(0, stop, end)}
    check("EvenhandTrafficStopped", counters, off=[(0, stop + 10)], on=[(stop + delay, end - 1)])


def test_sparse_traffic_that_fades_at_night_has_not_stopped(check):
    daily = 1 + 0.9 * np.sin(2 * np.pi * np.arange(3 * DAY) / DAY)
    counters = {PREDICTIONS: arrivals(SPARSE * daily, 3 * DAY, seed=2)}
    check("EvenhandTrafficStopped", counters, off=[(0, 3 * DAY - 1)])


def test_a_first_short_batch_is_not_steady_traffic(check):
    counters = {PREDICTIONS: BUSY * between(0, 20, 3 * HOUR)}
    check("EvenhandTrafficStopped", counters, off=[(0, 3 * HOUR - 1)])


def test_a_nightly_batch_is_told_only_when_it_is_missed(check):
    end, last = 4 * DAY, 2 * DAY + 5 * HOUR
    batches = between(2 * HOUR, 5 * HOUR, end, every=DAY) & between(0, last, end)
    off, on = (0, last + 31 * HOUR), (last + 32 * HOUR, end - 1)
    check("EvenhandTrafficStopped", {PREDICTIONS: BUSY * batches}, off=[off], on=[on])


def test_nights_and_a_weekend_are_learnt_but_a_stop_at_noon_is_told(check):
    """It starts on a Saturday, and stops on the second Monday."""
    stop = 9 * DAY + 12 * HOUR
    end = stop + HOUR
    weekdays = between(2 * DAY, 7 * DAY, end, every=7 * DAY)
    open_ = weekdays & between(9 * HOUR, 17 * HOUR, end, every=DAY)
    counters = {PREDICTIONS: arrivals(60, end) * open_ * between(0, stop, end)}
    check("EvenhandTrafficStopped", counters, off=[(0, stop + 10)], on=[(stop + 20, end - 1)])


def test_labels_for_a_nightly_batch_that_stop_are_one_ticket(check):
    end = 4 * DAY + 12 * HOUR
    batches = between(HOUR, 2 * HOUR, end, every=DAY)
    counters = {PREDICTIONS: 9 * batches, LABELS: 1 * batches * between(0, 2 * DAY, end)}
    off, on = (0, 2 * DAY + 13 * HOUR), (3 * DAY, end - 1)
    check("EvenhandLabelsStopped", counters, off=[off], on=[on])


def test_two_labels_an_hour_that_are_refused_are_told(check):
    items, outcome = 1 * between(1, 2, DAY, every=30), 'feedback_total{outcome="%s",'
    counters = {outcome % "unknown": items, outcome % "accepted": 0 * items}
    check("EvenhandFeedbackRefused", counters, off=[(0, 9 * HOUR)], on=[(11 * HOUR, DAY - 1)])


def test_a_spike_that_has_ended_does_not_page(check):
    shed = 20 * BUSY * between(70, 71, 150)
    check("EvenhandUnavailable", with_fault("", BUSY + shed, shed), off=[(0, 149)])


def test_another_routes_requests_hide_no_outage(check):
    counters = with_fault("", arrivals(600, 60), arrivals(600, 60))
    counters[REQUESTS.replace("/predict", "/feedback") % 200] = arrivals(6000, 60)
    check("EvenhandUnavailable", counters, on=[(12, 59)])


def test_callers_that_back_off_hide_no_outage(check):
    failed = 3 * between(60, 150, 150)
    counters = with_fault("", BUSY * between(0, 60, 150) + failed, failed)
    check("EvenhandUnavailable", counters, off=[(0, 60)], on=[(90, 149)])
