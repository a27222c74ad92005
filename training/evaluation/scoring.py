"""Score the artefact that is served, through the service's own decoder and engine."""

from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.special import softmax

from evenhand.core.errors import BadInput
from evenhand.core.metrics import Figures, figures
from evenhand.core.prediction_log import PredictionLog
from evenhand.service.model.artefact import Artefact
from evenhand.service.model.engine import Engine
from evenhand.training.audit.result import LeakCounts
from evenhand.training.data.examples import Examples, decode, predictions
from evenhand.training.evaluation.holdout import Holdout
from evenhand.training.evaluation.mc_dropout import dropout_uncertainty
from evenhand.training.evaluation.result import (
    CalibrationFigures,
    ConfidenceBin,
    Evaluation,
    ScoreSummary,
    SuggestedMerge,
)

BINS = 10
MIN_CONFUSION = 0.2
"""From this share of confusions between two classes, a merge is suggested."""
MIN_CONFUSION_EACH_WAY = 0.05
MIN_ROWS_TO_MERGE = 20


def evaluate(artefact: Artefact, holdout: Holdout) -> tuple[Evaluation, PredictionLog]:
    dataset = holdout.dataset
    examples = decode(dataset, artefact.manifest.input, leaked=holdout.leaked)
    if not len(examples):
        raise BadInput(f"{artefact.manifest.tag} refuses every item of {dataset.source}")
    log = predictions(Engine(artefact), examples)
    overall = figures(log, artefact.outcomes)
    scores = ScoreSummary.of(overall)
    evaluation = Evaluation(
        model=artefact.manifest.tag,
        data=dataset.name,
        split=holdout.split,
        refused=len(dataset) - len(examples),
        **dict(scores),
        leaked=LeakCounts(exact=holdout.exact.sum(), near=holdout.near.sum()),
        leak_free=None
        if examples.leaked.all()
        else ScoreSummary.of(figures(log[~examples.leaked])),
        figures=overall,
        calibration=calibration(log),
        suggested_merges=suggest_merges(overall),
        uncertainty=dropout_uncertainty(artefact, examples),
        notes=[
            *dataset.notes,
            *_own_threshold(artefact, overall),
            *_caveats(holdout, examples, scores),
        ],
    )
    return evaluation, log


def calibration(log: PredictionLog) -> CalibrationFigures:
    assert log.scores is not None and log.label is not None
    confidence = log.scores[np.arange(len(log)), log.predicted]
    ungrouped = replace(log, groups={})
    bin_of_row = np.minimum(confidence * BINS, BINS - 1).astype(int)
    bins = [
        ConfidenceBin(
            confidence=confidence[rows].mean(), accuracy=figures(ungrouped[rows]).accuracy
        )
        for rows in (bin_of_row == number for number in np.unique(bin_of_row))
    ]
    distance = sum(abs(b.confidence - b.accuracy.estimate) * b.accuracy.rows for b in bins)
    of_truth = log.scores[np.arange(len(log)), log.label]
    log_loss = -np.log(np.maximum(of_truth, 1e-7)).mean()
    means = {
        log.classes[code]: float(confidence[log.predicted == code].mean())
        for code in np.unique(log.predicted).tolist()
    }
    return CalibrationFigures(
        expected_error=distance / len(log), log_loss=log_loss, bands=bins, confidence=means
    )


def suggest_merges(figures: Figures) -> list[SuggestedMerge]:
    """Pairs of classes that are taken for each other, the worst first, each class in one pair.

    A small class that is swallowed by a large one wants balancing and not merging, so the
    confusion must run both ways.
    """
    shares = {
        name: {predicted: count / total for predicted, count in row.items()}
        for name, row in figures.confusion.items()
        if (total := sum(row.values())) >= MIN_ROWS_TO_MERGE
    }
    pairs = []
    for a, b in combinations(sorted(shares), 2):
        crossed = shares[a].get(b, 0), shares[b].get(a, 0)
        if min(crossed) >= MIN_CONFUSION_EACH_WAY:
            confusion = sum(crossed) / (sum(crossed) + shares[a].get(a, 0) + shares[b].get(b, 0))
            pairs.append(SuggestedMerge(classes=(a, b), confusion=confusion))
    merges: list[SuggestedMerge] = []
    taken: set[str] = set()
    for pair in sorted(pairs, key=lambda pair: -pair.confusion):
        if pair.confusion >= MIN_CONFUSION and taken.isdisjoint(pair.classes):
            merges.append(pair)
            taken.update(pair.classes)
    return merges if len(figures.classes) > 2 else []


def _own_threshold(artefact: Artefact, found: Figures) -> list[str]:
    """For two classes, the score at which the network's logits tie."""
    biases, name = artefact.manifest.calibration.biases, found.outcomes.selected
    if len(biases) != 2 or name is None or found.outcomes.threshold:
        return []
    score = softmax(biases)[artefact.manifest.classes.index(name)]
    return [f"The model chooses {name} from a score of {score:.3f}; --threshold sets another."]


def _caveats(holdout: Holdout, examples: Examples, scores: ScoreSummary) -> list[str]:
    notes = []
    if holdout.leaked.all():
        notes.append("Every item is leaked, so these figures say nothing of new ones.")
    if holdout.leaked.any():
        notes.append(
            f"{holdout.exact.sum():,} item(s) have an exact duplicate in the training data, and "
            f"{holdout.near.sum():,} more are close to one, or share its subject."
        )
    if refused := len(holdout.dataset) - len(examples):
        notes.append(f"{refused:,} item(s) would be refused by the service, and are not scored.")
    if absent := [name for name in examples.classes if name not in scores.recall]:
        notes.append(f"There is no item of {', '.join(absent)} to score.")
    return notes
