"""The `evenhand ops` command."""

from pathlib import Path
from typing import Any

import click

from evenhand.cli.options import json_option, show


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--runbook-url",
    metavar="URL",
    help="Where you publish docs/runbooks.md or .html.  [default: on Prometheus, under /user/]",
)
@click.option(
    "--release",
    metavar="NAME",
    help="The Helm release of kube-prometheus-stack.  [default: kube-prometheus-stack]",
)
@click.option("--namespace", metavar="NAME", help="In Kubernetes.  [default: evenhand]")
@click.option(
    "--target",
    "targets",
    metavar="HOST:PORT",
    multiple=True,
    help="A server or monitor to scrape. May be repeated.  [default: 127.0.0.1:3000]",
)
@click.option(
    "--instance-label",
    "instance_labels",
    metavar="NAME",
    multiple=True,
    help="A label of yours that differs between the targets of one deployment, such as zone."
    " May be repeated.",
)
@click.option(
    "--state",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    metavar="DIR",
    help="The server's state folder, which has its read token.  [default: ~/.local/state/evenhand]",
)
@click.option("--force", is_flag=True, help="Overwrite files that you have edited.")
@json_option
def command(folder: Path, force: bool, as_json: bool, **options: Any) -> None:
    """Write rules, dashboards, runbooks and deployment files into DIR.

    Run it again after an upgrade. It remembers its options, and keeps the files that you have
    edited.

    \b
    Examples:
      evenhand ops ops
      evenhand ops ops --release monitoring --runbook-url https://git.example.com/ops/docs/runbooks.md
    """
    from evenhand.ops.export import write_ops

    given = {name: value for name, value in options.items() if value not in (None, ())}
    show(write_ops(folder, force=force, **given), as_json)
