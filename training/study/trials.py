"""Fit and score many networks that are to be compared and not kept."""

import multiprocessing
import os
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import redirect_stderr
from dataclasses import dataclass
from io import StringIO

from scipy.special import softmax

from evenhand.core.metrics import figures
from evenhand.service.inputs.kinds import InputSpec
from evenhand.training.data import Examples
from evenhand.training.evaluation.result import ScoreSummary
from evenhand.training.recipe import Recipe


@dataclass(frozen=True, slots=True)
class Trial:
    """One network to fit and score: its data and its recipe."""

    name: str
    train: Examples
    validation: Examples
    spec: InputSpec
    recipe: Recipe
    test: Examples | None = None
    """What it is scored on, if not `validation`."""


@dataclass(frozen=True, slots=True)
class TrialResult:
    """A trial's scores, with the network's number of weights and the device that fitted it."""

    name: str
    scores: ScoreSummary
    weights: int
    device: str


def run_trials(
    trials: Iterable[Trial], *, device: str = "auto", jobs: int = 1
) -> Iterator[TrialResult]:
    """The results in order, from `jobs` processes. Each is also printed on standard error."""
    if jobs == 1:
        yield from (_run(trial, device) for trial in trials)
        return
    # Else the first process takes all of the GPU's memory.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        running: deque[Future[TrialResult]] = deque()
        for trial in trials:
            running.append(pool.submit(_run, trial, device))
            if len(running) > 2 * jobs:
                yield running.popleft().result()
        yield from (future.result() for future in running)


def _run(trial: Trial, device: str) -> TrialResult:
    from evenhand.training.backend import choose_device
    from evenhand.training.fitting.loop import fit
    from evenhand.training.models.building import logits_of

    chosen = choose_device(device)
    with redirect_stderr(StringIO()):  # a line an epoch, from many fits, would bury the results
        network, _ = fit(trial.train, trial.validation, trial.spec, trial.recipe, device=chosen)
    test = trial.validation if trial.test is None else trial.test
    scores = ScoreSummary.of(figures(test.log(softmax(logits_of(network, test.arrays), axis=1))))
    _, accuracy, balanced, worst = scores.cells()
    print(f"{trial.name}: accuracy {accuracy}, balanced {balanced}, worst {worst}", file=sys.stderr)
    return TrialResult(trial.name, scores, network.count_params(), str(chosen))
