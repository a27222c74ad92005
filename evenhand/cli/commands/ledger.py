"""`evenhand ledger`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from evenhand.cli.options import json_option, show, state_option

if TYPE_CHECKING:
    from evenhand.core.settings import Settings


@click.group()
def command() -> None:
    """Look after the stored predictions and labels.

    Run it on the machine that has the state folder. The server may go on serving.

    \b
    Examples:
      evenhand ledger backup backups/monday
      evenhand ledger check
      evenhand ledger erase --subject customer-17
    """


@command.command()
@click.argument("folder", type=click.Path(path_type=Path))
@state_option
@json_option
def backup(folder: Path, state: Path | None, as_json: bool) -> None:
    """Copy the state folder to a new FOLDER, which can be served as it is."""
    from evenhand.monitoring.upkeep.backup import back_up

    settings = _settings(state)
    show(back_up(settings.state, folder, settings), as_json)


@command.command()
@state_option
@json_option
def check(state: Path | None, as_json: bool) -> None:
    """Read every record against its checksum. The exit status is 1 if any is damaged."""
    from evenhand.monitoring.upkeep.check import check

    show(result := check(_settings(state).state), as_json)
    if not result.passed:
        raise SystemExit(1)


@command.command()
@click.option("--subject", "subjects", multiple=True, metavar="NAME", help="Repeatable.")
@click.option("--input-id", "input_ids", multiple=True, metavar="ID", help="Repeatable.")
@state_option
@json_option
def erase(
    subjects: tuple[str, ...], input_ids: tuple[str, ...], state: Path | None, as_json: bool
) -> None:
    """Erase the predictions and labels of some subjects or input ids, from the export too.

    Counters and figures keep their totals. Backups are not changed.
    """
    from evenhand.monitoring.upkeep.erase import erase

    if not (names := subjects + input_ids) or not all(map(str.strip, names)):
        raise click.UsageError("give a --subject or an --input-id, and none that is empty")
    settings = _settings(state)
    show(erase(settings.state, settings, subjects=subjects, input_ids=input_ids), as_json)


def _settings(state: Path | None) -> "Settings":
    from evenhand.core.settings import load_settings

    settings = load_settings(state=state)
    return settings.model_copy(update={"state": settings.state.expanduser().resolve()})
