"""`evenhand replay`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from evenhand.cli.options import json_option, log_options, report_option, show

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
@log_options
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
    fail_on: "Severity | None",
    as_json: bool,
    **options: Any,
) -> None:
    """Run the live monitor's logic over a file.

    LOG is CSV, JSON Lines or Parquet with one prediction a row: `score_<class>` for every class,
    one `probability` for two classes, or just `predicted`. It may also have `label`,
    `group_<attribute>`, `subject`, `time`, `model` and `version`. Tolerances come from the
    same settings as the live monitor's.

    \b
    Examples:
      evenhand replay today.csv --reference validation.csv --report today.html
      evenhand replay today.parquet --reference validation.csv --json --fail-on warning
      evenhand replay loans.csv --reference validation.csv --column label=repaid
          --groups sex,race --positive yes --threshold 0.7 --favourable yes
    """
    from tqdm import tqdm

    from evenhand.monitoring.replay.entry import replay

    with tqdm(unit=" rows", unit_scale=True, delay=1, leave=False, disable=None) as bar:
        result = replay(log, reference, progress=bar.update, **options)
    show(result, as_json)
    if fail_on and result.reached(fail_on):
        raise SystemExit(1)
