"""How often the gate stops an equal model, and passes one that loses 20 points in a group of 200.

python -m benchmarks.gate [--runs 600] [--seed 2]

Each family of subjects is tried with each subject-by-model effect, twice. The rest of a layout is
drawn at random. The table has each family's worst layout, and standard error has them all.
"""

import argparse
import sys
from collections.abc import Iterator

import numpy as np

from harness.model_pairs import Layout, outcome_rates

FAMILIES = {
    "None": ("none", [0]),
    "15 to 300, across classes and groups": ("crossed", [15, 40, 100, 300]),
    "One a class": ("class", [1]),
    "Two a class": ("class", [2]),
    "10 to 50 a group": ("group", [10, 20, 50]),
    "1 to 3 a group": ("group", [1, 2, 3]),
    "1 to 5 in all": ("crossed", [1, 2, 3, 5]),
}
SUBJECT_EFFECTS = 0.0, 0.05, 0.1
COPIES = 2, 5, 20, 50, 200
LOSS = 0.2


def layouts(random: np.random.Generator, nesting: str, subjects: list[int]) -> Iterator[Layout]:
    def any_of(*values):
        return values[random.integers(len(values))]

    for effect in SUBJECT_EFFECTS * 2:
        yield Layout(
            classes=any_of(2, 3, 5, 10, 30, 100),
            imbalance=any_of(1, 10, 100),
            other_groups=any_of(1, 2, 4, 10, 50),
            other_attributes=any_of(0, 1, 3),
            nesting=nesting,
            subjects=any_of(*subjects),
            uneven_subjects=any_of(False, True),
            accuracy=any_of(0.6, 0.75, 0.9),
            independence=any_of(0.1, 0.3, 0.6, 1.0),
            subject_effect=0.0 if nesting == "none" else effect,
            effect_by_class=any_of(False, False, True),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=600)
    parser.add_argument("--seed", type=int, default=2)
    options = parser.parse_args()
    random = np.random.default_rng(options.seed)
    families = {name: list(layouts(random, *family)) for name, family in FAMILIES.items()}
    families["Each repeats one answer 2 to 200 times"] = [Layout(copies=n) for n in COPIES]
    print("| Subjects | Equal: refused | or doubted | Worse: passed | with subject effects |")
    print("|---|---:|---:|---:|---:|")
    for name, family in families.items():
        rates = []
        for layout in family:
            seed = int(random.integers(2**32))
            refused, stopped = outcome_rates(layout, runs=options.runs, seed=seed)
            caught = outcome_rates(layout, runs=options.runs // 2, loss=LOSS, seed=seed + 1)[1]
            print(layout, f"{refused:.1%} {stopped:.1%} {1 - caught:.1%}", file=sys.stderr)
            passed = (-1, 1 - caught) if layout.subject_effect else (1 - caught, -1)
            rates.append((refused, stopped, *passed))
        cells = (f"{rate:.1%}" if rate >= 0 else "–" for rate in np.max(rates, axis=0))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
