"""Each predicted class's mean confidence beside its precision, on a test split.

    python -m benchmarks.calibration MODEL DATA

The calibration was fitted on a finite validation set, so the standard error of a difference counts
that set's noise as well as the test split's.
"""

import argparse
from pathlib import Path

import numpy as np

from evenhand.core.text_table import percent, text_table
from evenhand.service.model import store
from evenhand.service.model.engine import Engine
from evenhand.training.data.examples import decode, predictions
from evenhand.training.evaluation.holdout import Holdout, open_for_model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data", type=Path)
    given = parser.parse_args()
    artefact = store.find(given.model)
    holdout = Holdout.of(open_for_model(artefact.manifest, given.data), [artefact])
    examples = decode(holdout.dataset, artefact.manifest.input, leaked=holdout.leaked)
    whole, fitted_on = predictions(Engine(artefact), examples), artefact.reference().predicted
    for title, log in (("Whole split", whole), ("Leak-free", whole[~examples.leaked])):
        rows = []
        for code, name in enumerate(log.classes):
            own = log[log.predicted == code]
            confidence, precision = own.scores[:, code].mean(), (own.label == code).mean()
            sizes = np.array([len(own), (fitted_on == code).sum()])
            error = np.sqrt(precision * (1 - precision) * (1 / sizes).sum())
            errors = f"{(confidence - precision) / error:+.1f}"
            rows.append([name, f"{len(own):,}", percent(confidence), percent(precision), errors])
        header = [title, "predictions", "confidence", "precision", "standard errors"]
        print(text_table(header, *rows), end="\n\n")


if __name__ == "__main__":
    main()
