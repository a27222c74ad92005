"""How often the figures' 95% intervals hold the true error rate, by simulation.

python -m benchmarks.coverage [--runs 1000]
"""

import argparse

from evenhand.core.metrics.intervals import anytime_interval, fixed_interval
from evenhand.core.metrics.recent import WINDOW_ROWS
from harness.interval_coverage import clustered_coverage, sequential_coverage


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1_000)
    runs = parser.parse_args().runs
    print("| Looked at after each of | True error rate | Fixed | Anytime |\n|---|---|---|---|")
    for rows in (WINDOW_ROWS, 10 * WINDOW_ROWS, 100 * WINDOW_ROWS):
        for error in (0.02, 0.34):
            shares = [
                sequential_coverage(interval, error, runs=runs, rows=rows, window=WINDOW_ROWS)
                for interval in (fixed_interval, anytime_interval)
            ]
            print(f"| {rows:,} labels | {error:.0%} | {shares[0]:.1%} | {shares[1]:.1%} |")
    print("\n| Subjects × rows | Correlation | Subjects ignored | Fixed | Anytime |")
    print("|---|---|---|---|---|")
    for subjects, rows, correlation in [
        (91, 80, 0.03),
        (20, 300, 0.5),
        (5, 300, 0.2),
        (500, 4, 0.3),
    ]:
        found = clustered_coverage(runs=runs, subjects=subjects, rows=rows, correlation=correlation)
        cells = " | ".join(f"{share:.1%}" for share in found.values())
        print(f"| {subjects} × {rows} | {correlation} | {cells} |")


if __name__ == "__main__":
    main()
