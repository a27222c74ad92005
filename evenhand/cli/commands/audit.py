"""The `evenhand audit` command."""

from pathlib import Path

import click

from evenhand.cli.options import column_options, data_argument, json_option, report_option, show


@click.command()
@data_argument
@column_options
@report_option
@json_option
def command(
    data: tuple[Path, ...],
    merge: Path | None,
    groups: tuple[str, ...],
    subject: str | None,
    report: Path | None,
    as_json: bool,
) -> None:
    """Find imbalance, duplicates, leakage and bad files.

    DATA is a folder or zip of class folders, or a CSV manifest.

    \b
    Examples:
      evenhand audit photos/ --report audit.html
      evenhand audit clips.csv --groups sex,age --subject speaker --json
    """
    from evenhand.training.audit.findings import audit
    from evenhand.training.audit.inspection import Inspection
    from evenhand.training.data import open_dataset

    inspection = Inspection.of(open_dataset(data, merge=merge, groups=groups, subject=subject))
    result = audit(inspection)
    if report:
        from evenhand.training.reports.audit import write_audit

        write_audit(report, result, inspection)
    show(result, as_json)
