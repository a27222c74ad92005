"""Say whether a model may be released."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
from numpy.typing import NDArray

from evenhand.core.categorical import MISSING
from evenhand.core.errors import BadInput
from evenhand.core.metrics import figures
from evenhand.core.prediction_log import PredictionLog
from evenhand.service.model.artefact import Artefact
from evenhand.service.model.engine import Engine
from evenhand.training.data.dataset import Dataset
from evenhand.training.data.examples import decode, predictions
from evenhand.training.evaluation.checks import compare, faults
from evenhand.training.evaluation.holdout import Holdout, labels_for
from evenhand.training.evaluation.result import Scores
from evenhand.training.evaluation.verdict import Comparison, Verdict, keep


def gate(
    artefact: Artefact,
    dataset: Dataset,
    *,
    against: Artefact | None = None,
    split: str | None = None,
) -> Verdict:
    """Judge a model on the held-out items that neither model has seen, and keep the verdict."""
    holdout = Holdout.of(dataset, [artefact, against] if against else [artefact], split=split)
    unseen = holdout.dataset[~holdout.leaked]
    log, rows = _predict(artefact, unseen)
    if not len(log):
        raise BadInput(
            f"the split {holdout.split} of {dataset.source} has nothing to judge by: "
            "every item that can be read was in the training data, or is close to one that was"
        )
    scores = Scores.of(figures(log))
    reasons = list(faults(log))
    notes = list(unseen.notes)
    if leaked := holdout.leaked.sum():
        notes.append(f"Left out {leaked:,} leaked item(s).")
    if absent := [name for name in log.classes if name not in scores.recall]:
        notes.append(f"Not checked, for lack of items: {', '.join(absent)}.")

    comparisons: list[Comparison] = []
    if against:
        theirs, their_rows = _predict(against, unseen)
        shared = np.isin(rows, their_rows)
        if not shared.any():
            raise BadInput(f"{against.manifest.tag} can score no item of {dataset.source}")
        if not shared.all():
            notes.append(f"Compared on the {shared.sum():,} items that both models can score.")
        theirs = theirs[np.isin(their_rows, rows)]
        comparisons = compare(log[shared], replace(theirs, groups=log[shared].groups))
        reasons += [_behind(row, against) for row in comparisons if row.behind]

    verdict = Verdict(
        model=artefact.manifest.tag,
        against=against.manifest.tag if against else None,
        data=dataset.name,
        split=holdout.split,
        time=datetime.now(UTC).replace(microsecond=0),
        passed=not reasons,
        reasons=reasons,
        **dict(scores),
        comparisons=comparisons,
        notes=notes,
    )
    keep(artefact, verdict)
    return verdict


def _predict(artefact: Artefact, dataset: Dataset) -> tuple[PredictionLog, NDArray[np.intp]]:
    """The predictions for the items that a model takes and has a class for, and their rows."""
    labels = labels_for(artefact.manifest, dataset)
    known = np.flatnonzero(labels != MISSING)
    relabelled = replace(dataset, classes=artefact.manifest.classes, labels=labels)[known]
    examples = decode(relabelled, artefact.manifest.input)
    return predictions(Engine(artefact), examples), known[examples.rows]


def _behind(row: Comparison, against: Artefact) -> str:
    assert row.noise is not None
    where = f" ({row.worst})" if row.worst else ""
    return (
        f"Its {row.figure} is {row.value:.1%}{where}, behind {row.against:.1%} for "
        f"{against.manifest.tag} by more than the noise of {100 * row.noise:.1f} points."
    )
