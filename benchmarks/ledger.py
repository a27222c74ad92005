"""What the ledger and the monitor cost, through a real `Recorder` and monitor, without HTTP.

    python -m benchmarks.ledger flow --rate 10000 --seconds 60
    python -m benchmarks.ledger feedback --rows 10000000

`flow` records at a steady rate, and reports CPU for each prediction, lag, memory and scrape time.
`feedback` times labels into a ledger of a tenth of `--rows`, and again into the whole.
"""

import argparse
import random
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import numpy as np
import orjson
import psutil

from evenhand.core.model_version import ModelVersion
from evenhand.core.settings import Settings
from evenhand.monitoring.worker.context import InputContext
from evenhand.monitoring.worker.recorder import Recorder
from evenhand.service.model import store

BATCH = 8
"""About what a worker gathers in one turn at 32 connections."""
LABELS = 50_000


class LedgerBenchmark:
    """A recorder and its monitor, fed with the bundled model's reference in random order."""

    def __init__(self, recorder: Recorder) -> None:
        self.recorder, self.rows = recorder, 0
        self._log = store.find("faces").reference().labelled()
        self._random = np.random.default_rng(0)
        self.model = ModelVersion("faces", "1", self._log.classes)
        recorder.register(self.model, self._log)
        self.catch_up()
        (self.monitor,) = psutil.Process().children()

    def draw(self, count: int, *, named: bool) -> tuple[list[InputContext], np.ndarray, list[str]]:
        assert self._log.scores is not None
        assert self._log.label is not None
        drawn = self._random.integers(len(self._log), size=count)
        numbers, self.rows = range(self.rows, self.rows + count), self.rows + count
        contexts = [
            InputContext(
                (("lighting", "normal"), ("site", f"s{n % 5}")), f"p{n // 3}", f"2027/{n}.jpg"
            )
            if named
            else InputContext((("lighting", "normal"),))
            for n in numbers
        ]
        truths = [self._log.classes[code] for code in self._log.label[drawn].tolist()]
        return contexts, self._log.scores[drawn], truths

    def catch_up(self, count: str = "predictions", wanted: int = 0) -> None:
        while True:
            status = orjson.loads(self.recorder.status())
            if status["models"] and status["models"][0][count] >= wanted:
                return
            time.sleep(0.02)

    def monitor_cpu(self) -> float:
        return sum(self.monitor.cpu_times()[:2])


@contextmanager
def open_benchmark() -> Iterator[LedgerBenchmark]:
    with tempfile.TemporaryDirectory() as folder:
        recorder = Recorder(Settings(state=Path(folder)))
        try:
            yield LedgerBenchmark(recorder)
        finally:
            recorder.close()


def flow(run: LedgerBenchmark, *, rate: int, seconds: int, named: bool) -> None:
    worker, lags, scrapes, memory = 0.0, [], [], []
    started, spent = time.monotonic(), run.monitor_cpu()
    for tenth in range(1, 10 * seconds + 1):
        contexts, scores, _ = run.draw(rate // 10, named=named)
        before = time.thread_time()
        for start in range(0, len(contexts), BATCH):
            rows = slice(start, start + BATCH)
            run.recorder.record(run.model, contexts[rows], scores[rows])
        worker += time.thread_time() - before
        if tenth % 10 == 0:
            before = time.perf_counter()
            run.recorder.metrics(groups=True)
            scrapes.append(time.perf_counter() - before)
            lags.append(orjson.loads(run.recorder.status())["lag_seconds"])
            memory.append(run.monitor.memory_info().rss >> 20)
        time.sleep(max(0.0, started + tenth / 10 - time.monotonic()))
    reached = run.rows / (time.monotonic() - started)
    run.catch_up("predictions", run.rows)
    print(
        f"{'Groups, subject and input id' if named else 'One group'}, {reached:,.0f} a second\n"
        f"  CPU a prediction: worker {worker / run.rows * 1e6:.1f} us,"
        f" monitor {(run.monitor_cpu() - spent) / run.rows * 1e6:.1f} us\n"
        f"  worst lag {max(lags):.2f} s, worst scrape {max(scrapes) * 1e3:.1f} ms\n"
        f"  monitor's memory by quarter: {[int(q.max()) for q in np.array_split(memory, 4)]} MiB"
    )


def feedback(run: LedgerBenchmark, *, rows: int) -> None:
    rng, labelled, times = random.Random(0), 0, {}
    for size in (rows // 10, rows):
        kept: list[tuple[str, str | None, str]] = []
        share = 2.2 * LABELS / (size - run.rows)
        while run.rows < size:
            contexts, scores, truths = run.draw(min(1000, size - run.rows), named=True)
            ids = run.recorder.record(run.model, contexts, scores).ids
            picked = rng.sample(range(len(ids)), min(len(ids), round(share * len(ids))))
            kept += [(ids[row], contexts[row].input_id, truths[row]) for row in picked]
            if run.rows % 200_000 == 0:
                run.catch_up("predictions", run.rows - 200_000)
        run.catch_up("predictions", size)
        rng.shuffle(kept)
        text = run.recorder.metrics(groups=False).decode()
        used = next(x for x in text.splitlines() if x.startswith("evenhand_ledger_bytes"))
        print(f"{size:,} rows, {int(used.split()[-1]) / size:.0f} bytes each")
        for place, key in enumerate(("id", "input_id")):
            items = [{key: one[place], "label": one[2]} for one in kept[place::2]]
            started, spent = time.perf_counter(), run.monitor_cpu()
            assert run.recorder.feedback(orjson.dumps(items[:LABELS])).accepted == LABELS
            answered = time.perf_counter() - started
            run.catch_up("labels", labelled := labelled + LABELS)
            counted, spent = time.perf_counter() - started, run.monitor_cpu() - spent
            singles = []
            for item in items[LABELS : LABELS + 200]:
                started = time.perf_counter()
                labelled += run.recorder.feedback(orjson.dumps(item)).accepted
                singles.append(time.perf_counter() - started)
            run.catch_up("labels", labelled)
            print(
                f"  {LABELS:,} labels by {key}: answered in {answered:.2f} s, in the figures after"
                f" {counted:.2f} s ({counted / times.setdefault(key, counted):.1f}× the small"
                f" ledger's), monitor CPU {spent / LABELS * 1e6:.0f} us each;"
                f" a single label {median(singles) * 1e3:.1f} ms"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("trial", choices=["flow", "feedback"])
    parser.add_argument("--rate", type=int, default=10_000)
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--rows", type=int, default=10_000_000, help="at least 1,200,000")
    options = parser.parse_args()
    if options.trial == "feedback":
        with open_benchmark() as run:
            feedback(run, rows=options.rows)
        return
    for named in (False, True):
        with open_benchmark() as run:
            flow(run, rate=options.rate, seconds=options.seconds, named=named)


if __name__ == "__main__":
    main()
