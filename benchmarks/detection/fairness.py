"""What the alerts that compare groups do on a simulated yes/no model, and on the Adult log."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from numpy.random import Generator

from evenhand.core.log_format import LogFormat
from evenhand.core.log_reader import read_log
from evenhand.core.outcomes import NO_OUTCOMES, Outcomes
from evenhand.core.prediction_log import PredictionLog, concatenate
from evenhand.core.schemas.alerts import Alert
from evenhand.core.tolerances import Tolerances
from evenhand.monitoring.detection.monitor import ModelMonitor
from harness.decisions import decisions, one_cell, selections
from harness.streams import draw, unlabelled

type Traffic = Callable[[int, Generator], PredictionLog]

YES = Outcomes(favourable="yes")
UNDECLARED, DECLARED = Tolerances(), Tolerances(intersections=[["a", "b"]])
REFERENCE_ROWS, HEALTHY_ROWS, SILENT_ROWS, SILENT_RUNS = 5_000, 10_000, 1_000_000, 5


def fairness(data: Path, runs: int) -> Iterator[str]:
    high = Outcomes("high", 0.1, "high")
    adult = LogFormat({"label": "income"}, ("sex", "race"), high)
    reference, log = (
        read_log(data / "logs" / name, log_format=adult)
        for name in ("adult_reference.csv", "adult.csv")
    )
    rows = [
        _first(ModelMonitor(reference, outcomes=high).observe(order), "SelectionRateGap", "female")
        for order in (log, *(draw(log, 5_000, np.random.default_rng(s)) for s in range(runs)))
    ]
    yield f"Adult, rows to SelectionRateGap for women: {rows[0]:,}; resampled, {_spread(rows[1:])}"

    for rates in ([0.2, 0.17], [0.6, 0.51], [0.05, 0.0425], [0.3] * 10 + [0.255] * 10):
        found = _silence(partial(selections, rates=rates), YES)
        yield f"True ratio 0.85, {len(rates)} groups, top rate {rates[0]:.0%}: {found}"
    for ratio in (0.75, 0.5):
        traffic = partial(selections, rates=[0.2, 0.2 * ratio])
        rows = _delays(None, traffic, "SelectionRateGap", "a1", runs, YES)
        yield f"True ratio {ratio} from the first row: {_spread(rows)}"
    for before, alert, outcomes in (
        ([0.2] * 4, "SelectionRateGap", YES),
        ([0.2] * 4, "ClassMixDrift", NO_OUTCOMES),
        ([0.2, 0.4, 0.2, 0.2], "ClassMixDrift", YES),
    ):
        after = np.multiply(before, [1, 0.5, 1, 1])
        phases = (partial(selections, rates=rates) for rates in (before, after))
        rows = _delays(*phases, alert, "a1", runs, outcomes)
        yield f"a1 of {before} halves, rows to {alert}: {_spread(rows)}"

    rare = partial(decisions, shape=(2, 1), false_negatives=0.1)
    rows = _delays(
        None, partial(rare, false_positives=[[0.01], [0.05]]), "GroupErrorGap", "a1", runs
    )
    yield f"False-positive rates of 1% and 5%, labels to GroupErrorGap: {_spread(rows)}"
    found = _silence(partial(rare, false_positives=[[0.01], [0.017]]))
    yield f"False-positive rates of 1% and 1.7%: {found}"

    table = one_cell(0.15, 0.31)
    crossed = partial(decisions, false_positives=table, false_negatives=table)
    for name, tolerances in (("declared", DECLARED), ("not declared", UNDECLARED)):
        rows = _delays(None, crossed, "GroupErrorGap", "a1&b2", runs, tolerances=tolerances)
        yield f"A 16-point gap in one of 16 crossings, {name}: {_spread(rows)}"
    yield f"Two attributes of four equal groups: {_silence(decisions, YES)}"


def _first(alerts: list[Alert], name: str, group: str) -> float:
    return min((a.row for a in alerts if (a.alert, a.group) == (name, group)), default=np.inf)


def _spread(rows: list[float]) -> str:
    return f"median {np.median(rows):,.0f}, at most {max(rows):,.0f}"


def _delays(
    healthy: Traffic | None,
    faulty: Traffic,
    alert: str,
    group: str,
    runs: int,
    outcomes: Outcomes = NO_OUTCOMES,
    *,
    tolerances: Tolerances = UNDECLARED,
) -> list[float]:
    """Rows from the fault's onset. Only `GroupErrorGap` is given labels."""
    rows = []
    for seed in range(runs):
        random, onset = np.random.default_rng(seed), HEALTHY_ROWS * bool(healthy)
        first = healthy or faulty
        monitor = ModelMonitor(first(REFERENCE_ROWS, random), tolerances, outcomes=outcomes)
        log = concatenate([first(onset, random), faulty(100_000, random)])
        raised = monitor.play(log if alert == "GroupErrorGap" else unlabelled(log))
        rows.append(_first(raised, alert, group) - onset)
    return rows


def _silence(traffic: Traffic, outcomes: Outcomes = NO_OUTCOMES) -> str:
    raised = []
    for seed in range(SILENT_RUNS):
        random = np.random.default_rng(seed)
        monitor = ModelMonitor(traffic(REFERENCE_ROWS, random), outcomes=outcomes)
        raised += monitor.play(traffic(SILENT_ROWS, random))
    found = ", ".join(f"{alert.alert} for {alert.group}" for alert in raised) or "no alert"
    return f"{found} in {SILENT_RUNS} runs of {SILENT_ROWS:,} rows"
