"""Detection delay beside river's ADWIN and Evidently, and false alarms on healthy traffic.

    python -m benchmarks.detection [PART ...] [--evidently PYTHON]

All figures are counts of rows, so they do not depend on the machine.
"""

import argparse
import json
from contextlib import closing, nullcontext
from pathlib import Path

from benchmarks.detection import claims, models
from benchmarks.detection.delays import check, delays
from benchmarks.detection.fairness import fairness
from benchmarks.detection.peers import Evidently
from harness.paths import DATA

PARTS = ("silence", "delay", "further", "collapse", "labels", "gaps", "fairness", "past")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--runs", type=int, default=21)
    parser.add_argument("--evidently", type=Path, help="a Python that has it, for `delay`")
    parser.add_argument(
        "--check", action="store_true", help="only print each detector's delay on one made-up fault"
    )
    given = parser.parse_args()
    if unknown := set(given.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    logs = {} if given.check else models.read_samples(given.data)
    if not logs and not given.check:
        parser.error(f"{given.data} has no scores/*.csv")
    with closing(Evidently(given.evidently)) if given.evidently else nullcontext() as evidently:
        if given.check:
            print(json.dumps(check(evidently)))
            return
        for part in given.parts or PARTS:
            print(f"\n== {part}")
            if part == "delay":
                lines = delays([models.samples(logs)], given.runs, evidently)
            elif part == "further":
                lines = delays(models.further(logs, given.data), given.runs, None)
            elif part == "fairness":
                lines = fairness(given.data, given.runs)
            else:
                lines = getattr(claims, part)(logs, given.runs)
            for line in lines:
                print(line, flush=True)


if __name__ == "__main__":
    main()
