"""`evenhand feedback`."""

from typing import BinaryIO

import click

from evenhand.cli.options import json_option, show
from evenhand.cli.remote import connected, url_option


@click.group()
def command() -> None:
    """Send true labels to a running server, or export them for training.

    Both need EVENHAND_TOKEN, unless the server is your own on this machine and has made its token.

    \b
    Examples:
      evenhand feedback send labels.csv
      evenhand feedback export photos/feedback.csv
      evenhand train faces.zip photos/feedback.csv --name faces2
    """


@command.command()
@click.argument("file", type=click.File("rb"))
@url_option
@json_option
def send(file: BinaryIO, url: str | None, as_json: bool) -> None:
    """Send a table of labels.

    FILE is CSV or JSON with `id` or `input_id`, and `label`. It may also have `kind` and
    `group_<attribute>`. Sending it again counts nothing twice. The exit status is 1 if any row
    was refused.
    """
    with connected(url) as client:
        result = client.feedback_batch(file)
    show(result, as_json)
    if result.refusals:
        raise SystemExit(1)


@command.command()
@click.argument("file", type=click.File("wb", lazy=True), default="-")
@url_option
def export(file: BinaryIO, url: str | None) -> None:
    """Write the labels as a manifest that `train` accepts.

    Each labelled input id is a row, with that id as its `path`. The server keeps no inputs, so put
    FILE in the folder to which those paths are relative. Without FILE it is printed.
    """
    with connected(url) as client:
        manifest = client.export_feedback()
    file.write(manifest)
    if manifest.count(b"\n") < 2:
        click.echo("There are no labels yet for predictions that had an input id.", err=True)
