"""The `evenhand gate` command."""

from pathlib import Path
from typing import Any

import click

from evenhand.cli.options import (
    column_options,
    data_argument,
    json_option,
    show,
    split_option,
    threshold_options,
)


@click.command()
@click.argument("model")
@data_argument
@click.option("--against", metavar="MODEL", help="The model that this one is to replace.")
@split_option
@column_options
@threshold_options
@json_option
def command(
    model: str,
    data: tuple[Path, ...],
    against: str | None,
    split: str | None,
    merge: Path | None,
    groups: tuple[str, ...],
    subject: str | None,
    as_json: bool,
    **decision: Any,
) -> None:
    """Say whether a model may be released.

    It is refused, with exit status 1, if it is collapsed or ignores a class, or if it is proved
    worse than --against in all or in any class or group. A likely loss that DATA is too small to
    prove is inconclusive, also with exit status 1. The verdict is kept with the model version,
    where `build` reads it. If no item is left to judge by, the exit status is 2.

    \b
    Examples:
      evenhand gate pets:latest photos/
      evenhand gate moods:latest fer2013.zip --against faces
    """
    from evenhand.core.settings import load_settings
    from evenhand.service.model.store import find
    from evenhand.training.evaluation.gate import gate
    from evenhand.training.evaluation.holdout import groups_of, open_for_model

    outcomes = load_settings(**decision).outcomes
    artefact = find(model).with_outcomes(outcomes)
    predecessor = find(against).with_outcomes(outcomes) if against else None
    others = [predecessor.manifest] if predecessor else []
    dataset = open_for_model(
        artefact.manifest, data, others=others, merge=merge, groups=groups, subject=subject
    )
    source = click.get_current_context().get_parameter_source("groups")
    given = source != click.ParameterSource.DEFAULT
    expected = groups if given else groups_of([artefact.manifest, *others])
    verdict = gate(artefact, dataset, against=predecessor, split=split, expected_groups=expected)
    show(verdict, as_json)
    if not verdict.passed:
        raise SystemExit(1)
