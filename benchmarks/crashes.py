"""Kills real servers under load, and checks that nothing answered is lost or counted twice.

    python -m benchmarks.crashes kills --count 50
    python -m benchmarks.crashes replicas --count 3

`kills` sends SIGKILL to a worker, the monitor, the supervisor or all of them, at random moments.
`replicas` runs three replicas, and kills Redis, the monitor and a replica `--count` times each.
"""

import argparse
import tempfile
from pathlib import Path

from harness.crashes import FAILURES, kills, replicas


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("trial", choices=["kills", "replicas"])
    parser.add_argument("--count", type=int, required=True)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        trial = kills if options.trial == "kills" else replicas
        result = trial(Path(folder), options.count, seed=options.seed)
    for name, number in result.items():
        print(f"{number:>10,}  {name}")
    raise SystemExit(any(result[name] for name in FAILURES))


if __name__ == "__main__":
    main()
