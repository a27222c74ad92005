"""This install's speed beside another Evenhand's, serving and replaying, in alternating turns.

    python -m benchmarks.paired OTHER_VENV/bin/evenhand [--pairs 12]

A shared machine's speed drifts, so each figure is the geometric mean of the ratios within pairs of
turns, with its 95% interval. The order within a pair alternates. Above 1, this install is faster.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy import stats

from benchmarks import replay
from benchmarks.serving import servers
from benchmarks.serving.load import inputs, median_run
from evenhand.service.model import store
from harness.logs import write_tables
from harness.servers import BIN

Rate = Callable[[], float]


def compare(work: str, ours: Rate, theirs: Rate, *, pairs: int) -> None:
    """Print one row. The first pair only warms both up."""
    rates = []
    for pair in range(pairs + 1):
        order = -1 if pair % 2 else 1
        rates.append([rate() for rate in (ours, theirs)[::order]][::order])
    logs = np.log(rates[1:])
    differences = logs[:, 0] - logs[:, 1]
    low, high = np.exp(stats.ttest_1samp(differences, 0).confidence_interval())
    own, other = np.exp(logs.mean(axis=0))
    ratio = f"{own / other:.3f} ({low:.3f} to {high:.3f})"
    print(f"| {work} | {own:,.0f} | {other:,.0f} | {ratio} |", flush=True)


def compare_serving(other: Path, model: str, *, pairs: int, seconds: int) -> None:
    files, ours = inputs(store.find(model).manifest.input.kind), servers.evenhand(model)
    theirs = replace(ours, command=[other, *ours.command[1:]])
    with servers.started(ours, files[0]) as first, servers.started(theirs, files[0]) as second:
        requests = [[ours.request(one.url, file) for file in files] for one in (first, second)]

        def rate(sent: list, connections: int) -> float:
            time.sleep(1)  # for the other server's monitor to catch up
            return median_run(sent, connections=connections, seconds=seconds, runs=1).rate

        for connections in (32, 1):
            rates = [partial(rate, sent, connections) for sent in requests]
            compare(f"`/predict`, {connections} at a time", *rates, pairs=pairs)


def compare_replay(other: Path, *, pairs: int, rows: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        reference = Path(scratch, "reference.csv")
        write_tables(reference, replay.chunks(4_000, context=(), seed=0))
        log = Path(scratch, "log.csv")

        def rate(program: Path) -> float:
            return rows / replay.measure(program, "replay", log, "--reference", reference)[0]

        for context in replay.CONTEXTS:
            write_tables(log, replay.chunks(rows, context=context, seed=1))
            rates = [partial(rate, program) for program in (BIN / "evenhand", other)]
            compare(", ".join(["`replay`", *context]), *rates, pairs=pairs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="The other install's `evenhand` program.")
    parser.add_argument("--model", default="faces", help="One that both installs find.")
    parser.add_argument("--pairs", type=int, default=12)
    parser.add_argument("--seconds", type=int, default=2, help="Of each turn of serving.")
    parser.add_argument("--rows", type=int, default=400_000, help="Of each replayed log.")
    parser.add_argument("--only", choices=("serving", "replay"))
    options = parser.parse_args()
    other = options.other.absolute()
    print("| Work | This install, a second | The other | Ratio (95% interval) |")
    print("|---" * 4 + "|")
    if options.only != "replay":
        compare_serving(other, options.model, pairs=options.pairs, seconds=options.seconds)
    if options.only != "serving":
        compare_replay(other, pairs=options.pairs, rows=options.rows)


if __name__ == "__main__":
    main()
