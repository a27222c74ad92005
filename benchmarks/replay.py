"""Rows a second and peak memory of `evenhand replay` on one core, at two lengths of log.

    python -m benchmarks.replay [--rows 4000000]

The peer only reads the same CSV file, with Python's `csv.DictReader`. Times are of the whole
command, start-up included.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from harness.logs import write_tables

CLASSES = [f"class{number}" for number in range(7)]
CONTEXTS = [(), ("time", "group_site", "group_shift"), ("time", "subject", "group_site")]
CHUNK_ROWS = 100_000
PEER = "import csv, sys; sum(1 for _ in csv.DictReader(open(sys.argv[1], newline='')))"
MEASURE = """
import os, resource, subprocess, sys
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
"""
"""A child's peak memory starts at its parent's, so a small process in between starts it."""


def chunks(rows: int, *, context: tuple[str, ...], seed: int) -> Iterator[pa.Table]:
    """A healthy model that is right about two times in three, with every row labelled."""
    random = np.random.default_rng(seed)
    for start in range(0, rows, CHUNK_ROWS):
        count = min(CHUNK_ROWS, rows - start)
        truth = random.integers(len(CLASSES), size=count)
        odds = np.exp(1.8 * (random.normal(size=(count, len(CLASSES))) + 1.8 * np.eye(7)[truth]))
        scores = (odds / odds.sum(axis=1, keepdims=True)).round(6)
        columns = {"label": np.array(CLASSES)[truth]}
        columns |= {f"score_{name}": scores[:, code] for code, name in enumerate(CLASSES)}
        if context:
            row = np.arange(start, start + count)
            optional = {
                "time": (np.datetime64("2027-01-01T00:00:00.000") + 20 * row).astype(str),
                "subject": np.char.add("visitor", (row // 20).astype(str)),
                "group_site": np.char.add("site", (row // 20 % 5).astype(str)),
                "group_shift": np.array(["day", "night"])[row // 20 % 2],
            }
            columns |= {name: optional[name] for name in context}
        yield pa.table(columns)


def measure(*command: object) -> tuple[float, float, float, list[bytes]]:
    """Seconds, seconds of CPU, peak MiB, and the lines that it printed."""
    started = time.perf_counter()
    arguments = [sys.executable, "-c", MEASURE, *map(os.fspath, command)]
    *printed, used = subprocess.check_output(arguments).splitlines()
    return time.perf_counter() - started, *map(float, used.split()), printed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=4_000_000)
    rows = parser.parse_args().rows
    print("| Log | Rows/s | Rows/s of CPU | × `csv.DictReader` | MiB, a quarter | MiB, all |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        reference = write_tables(Path(scratch, "reference.csv"), chunks(4_000, context=(), seed=0))
        for context in CONTEXTS:
            for suffix in ("csv", "parquet", "jsonl"):
                peaks = []
                for length in (rows // 4, rows):
                    tables = chunks(length, context=context, seed=1)
                    log = write_tables(Path(scratch, f"log.{suffix}"), tables)
                    command = ("-m", "evenhand", "replay", log, "--reference", reference, "--json")
                    seconds, cpu, peak, (printed,) = measure(sys.executable, *command)
                    assert json.loads(printed)["rows"] == length
                    peaks.append(f"{peak:.0f}")
                if suffix == "csv":
                    peer = measure(sys.executable, "-c", PEER, log)[0]
                log.unlink()
                name = ", ".join([suffix, *context])
                rates = [f"{rows / seconds:,.0f}", f"{rows / cpu:,.0f}", f"{peer / seconds:.2f}"]
                print("|", " | ".join([name, *rates, *peaks]), "|", flush=True)


if __name__ == "__main__":
    main()
