"""The `evenhand evaluate` command."""

from pathlib import Path
from typing import Any

import click

from evenhand.cli import options


@click.command()
@click.argument("model")
@options.data_argument
@options.split_option
@options.column_options
@options.outcome_options
@options.report_option
@click.option(
    "--baselines/--no-baselines",
    default=True,
    help="With --report, fit logistic regression and extra trees on DATA's train split.",
)
@options.json_option
def command(
    model: str,
    data: tuple[Path, ...],
    split: str | None,
    merge: Path | None,
    groups: tuple[str, ...],
    subject: str | None,
    report: Path | None,
    baselines: bool,
    as_json: bool,
    **outcomes: Any,
) -> None:
    """Score the artefact that is served, with and without leaked items.

    --report writes a model card, and adds baselines and accuracy under dark, glare and blur.

    \b
    Examples:
      evenhand evaluate faces fer2013.zip
      evenhand evaluate voices:latest cremad.zip --groups sex --report card.html
    """
    from evenhand.core.settings import load_settings
    from evenhand.service.model.store import find
    from evenhand.training.evaluation.holdout import Holdout, open_for_model
    from evenhand.training.evaluation.scoring import evaluate

    if report:  # Imported first, so that a missing extra is named before the work.
        from evenhand.training.reports.card import write_card

    artefact = find(model).with_outcomes(load_settings(**outcomes).outcomes)
    dataset = open_for_model(artefact.manifest, data, merge=merge, groups=groups, subject=subject)
    holdout = Holdout.of(dataset, [artefact], split=split)
    evaluation, log = evaluate(artefact, holdout)
    if report:
        evaluation = write_card(report, artefact, holdout, evaluation, log, fit_baselines=baselines)
    options.show(evaluation, as_json)
