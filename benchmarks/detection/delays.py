"""Predictions from a fault's start to the first warning or page, without labels.

"or drift" also counts `ClassMixDrift`, as the peers make no such distinction.
"""

from collections.abc import Iterable, Iterator
from statistics import geometric_mean

import numpy as np

from benchmarks.detection.models import Model
from benchmarks.detection.peers import Evidently, adwin
from benchmarks.detection.playing import alerts, delay
from benchmarks.detection.streams import blend, draw, unlabelled
from evenhand.core.prediction_log import PredictionLog, concatenate
from evenhand.core.schemas.alerts import SEVERITIES

PATIENCE = 8_000
"""A fault that is not found in this many rows counts as found then."""


def faulty_stream(
    healthy: PredictionLog, faulty: PredictionLog, share: float, seed: int, rows: int
) -> tuple[PredictionLog, int]:
    """The fault starts after 2,000 to 4,000 healthy rows, which is the second result."""
    random = np.random.default_rng(seed)
    onset = int(random.integers(2000, 4001))
    parts = [draw(healthy, onset, random), blend(healthy, faulty, share, rows, random)]
    return concatenate(parts), onset


def delays(models: Iterable[Model], runs: int, evidently: Evidently | None) -> Iterator[str]:
    for model in models:
        names = ["Evenhand", "or drift", "ADWIN", *["Evidently"] * bool(evidently)]
        yield f"\n{model.name:44}" + "".join(f"{name:>10}" for name in names)
        medians = []
        for fault, faulty, share in model.faults:
            found = []
            for seed in range(runs):
                log, onset = faulty_stream(model.healthy, faulty, share, seed, PATIENCE)
                raised = alerts(model.reference, unlabelled(log))
                ours = delay(raised, onset), delay(raised, onset, *SEVERITIES)
                theirs = [evidently(model.reference, log, onset)] if evidently else []
                found.append([*ours, adwin(log, onset), *theirs])
            medians.append(np.median(np.minimum(found, PATIENCE), axis=0))
            yield _line(f"{fault}, {share:.0%}", medians[-1])
        means = [geometric_mean(column) for column in np.transpose(medians)]
        yield _line("geometric mean", means) + f"   {means[0] / means[2]:.2f} of ADWIN's"


def _line(name: str, values: Iterable[float]) -> str:
    cells = ("missed" if value == PATIENCE else f"{value:,.0f}" for value in values)
    return f"  {name:42}" + "".join(f"{cell:>10}" for cell in cells)
