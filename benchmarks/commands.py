"""The time that each command takes from start to exit, on part of FER2013 and on ten times that."""

import argparse
import fnmatch
import random
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from benchmarks.timing import durations
from harness.paths import DATA
from harness.servers import BIN, environment

IMAGES = 2000
ROWS = 100_000


def seconds(folder: Path, *command: object, runs: int = 1) -> float:
    """The quickest run. Status 1 is a check's verdict, which takes as long as any other."""

    def run() -> None:
        done = subprocess.run(
            list(map(str, command)), env=environment(folder), cwd=folder, capture_output=True
        )
        if done.returncode > 1 or b"Traceback" in done.stderr:
            raise SystemExit(done.stderr.decode())

    return min(durations(run, runs))


def write_inputs(folder: Path, times: int) -> None:
    choose = random.Random(0)
    with zipfile.ZipFile(DATA / "fer2013.zip") as whole:
        names = fnmatch.filter(whole.namelist(), "*.jpg")
        with zipfile.ZipFile(folder / "faces.zip", "w") as part:
            for name in choose.sample(names, IMAGES * times):
                part.writestr(name, whole.read(name))
    header, *rows = (DATA / "scores" / "healthy.csv").read_text().splitlines()
    (folder / "log.csv").write_text("\n".join([header, *choose.choices(rows, k=ROWS * times)]))


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    commands = {
        "audit": ["faces.zip"],
        "train": ["faces.zip", "--name", "timed", "--epochs", 1],
        "evaluate": ["faces", "faces.zip"],
        "gate": ["timed", "faces.zip", "--against", "faces"],
        "build": ["timed", "--force"],
        "replay": ["log.csv", "--reference", DATA / "scores" / "reference.csv"],
    }
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        python = seconds(folder, sys.executable, "-c", "import click", runs=9)
        usage = seconds(folder, BIN / "evenhand", "--help", runs=9)
        print(f"`--help`: {usage:.2f} s, {usage / python:.1f}× Python importing click\n")
        taken: dict[str, list[float]] = {name: [] for name in commands}
        for times in (1, 10):
            write_inputs(folder, times)
            for name, arguments in commands.items():
                taken[name].append(seconds(folder, BIN / "evenhand", name, *arguments))
    print(f"| Command | {IMAGES:,} images or {ROWS:,} rows | Ten times as many | Ratio |")
    print("|---" * 4 + "|")
    for name, (small, large) in taken.items():
        print(f"| `{name}` | {small:.1f} s | {large:.1f} s | {large / small:.1f} |")


if __name__ == "__main__":
    main()
