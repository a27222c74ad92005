"""The model card: what a model is, and how it does on held-out data."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from evenhand.core.names import name_key
from evenhand.core.prediction_log import PredictionLog
from evenhand.core.reports import write_report
from evenhand.service.model.artefact import Artefact
from evenhand.training.data.examples import decode
from evenhand.training.evaluation.baselines import baselines
from evenhand.training.evaluation.holdout import Holdout
from evenhand.training.evaluation.result import Evaluation, ScoreSummary
from evenhand.training.evaluation.robustness import scores_under_corruptions
from evenhand.training.evaluation.verdict import load_verdict
from evenhand.training.reports import card_charts
from evenhand.training.reports.charts import Chart

MAX_FOR_BASELINES = 50_000


def write_card(
    path: Path,
    artefact: Artefact,
    holdout: Holdout,
    evaluation: Evaluation,
    log: PredictionLog,
    *,
    fit_baselines: bool,
) -> Evaluation:
    """Write the card, and give the evaluation with the slow figures that only a card has."""
    slow = {
        "conditions": scores_under_corruptions(artefact, holdout.dataset),
        "baselines": _baselines(artefact, holdout) if fit_baselines else {},
    }
    evaluation = evaluation.model_copy(update=slow)
    curves, areas = card_charts.roc(log)
    write_report(
        path,
        "card.html",
        package=__package__,
        manifest=artefact.manifest,
        verdict=load_verdict(artefact),
        evaluation=evaluation,
        areas={name: f"{area:.3f}" for name, area in areas.items()},
        score_charts=[curves, card_charts.reliability(evaluation.calibration)],
        gap_charts=list(_gap_charts(artefact, holdout, evaluation)),
        training_charts=card_charts.training_curves(artefact.manifest.history),
    )
    return evaluation


def _baselines(artefact: Artefact, holdout: Holdout) -> dict[str, ScoreSummary]:
    """On the leak-free items, since trees learn their training items by heart."""
    if holdout.split == "all" or not len(holdout.train) or holdout.leaked.all():
        return {}
    drawn = np.random.default_rng(0).permutation(len(holdout.train))[:MAX_FOR_BASELINES]
    spec = artefact.manifest.input
    test = decode(holdout.dataset[~holdout.leaked], spec)
    return baselines(decode(holdout.train[np.sort(drawn)], spec), test) if len(test) else {}


def _gap_charts(artefact: Artefact, holdout: Holdout, evaluation: Evaluation) -> Iterator[Chart]:
    """A chart for each of the data's own attributes. A debiased one also shows its history."""
    manifest = artefact.manifest
    debiased = name_key(manifest.recipe.get("debias") or "")
    for attribute, figures in evaluation.figures.attributes.items():
        if figures.error_gap and (
            name_key(attribute) == debiased or attribute in holdout.dataset.groups
        ):
            history = manifest.history if name_key(attribute) == debiased else ()
            served = figures.error_gap.difference, evaluation.accuracy
            yield card_charts.accuracy_against_gap(history, attribute, served)
