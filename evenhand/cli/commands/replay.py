"""`evenhand replay`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from evenhand.cli.options import json_option, report_option, show

if TYPE_CHECKING:
    from evenhand.core.schemas.alerts import Severity


@click.command()
@click.argument("log", type=click.Path(path_type=Path))
@click.option(
    "--reference",
    required=True,
    type=click.Path(path_type=Path),
    metavar="LOG",
    help="The model's predictions on held-out data, best with labels.",
)
@click.option(
    "--class",
    "classes",
    multiple=True,
    metavar="NAME",
    help="A class that only the log's labels name. May be repeated.",
)
@click.option(
    "--fail-on",
    type=click.Choice(["info", "warning", "critical"]),
    help="Exit with 1 if an alert is at least this grave.",
)
@report_option
@json_option
def command(
    log: Path,
    reference: Path,
    classes: tuple[str, ...],
    fail_on: "Severity | None",
    report: Path | None,
    as_json: bool,
) -> None:
    """Run the live monitor's logic over a file.

    LOG is CSV, JSON Lines or Parquet with one prediction a row: `score_<class>` for every class,
    or just `predicted`. It may also have `label`, `group_<attribute>`, `subject`, `time`, `model`
    and `version`. Tolerances come from the same settings as the live monitor's.

    \b
    Examples:
      evenhand replay today.csv --reference validation.csv --report today.html
      evenhand replay today.parquet --reference validation.csv --json --fail-on warning
    """
    from tqdm import tqdm

    from evenhand.core.settings import load_settings
    from evenhand.monitoring.replay import replay

    tolerances = load_settings().alerts
    with tqdm(unit=" rows", unit_scale=True, delay=1, leave=False, disable=None) as bar:
        result = replay(log, reference, tolerances, classes=classes, progress=bar.update)
    if report:
        from evenhand.monitoring.replay.report import write_replay

        write_replay(report, result, log=log.name, reference=reference.name)
    show(result, as_json)
    if fail_on and result.reached(fail_on):
        raise SystemExit(1)
