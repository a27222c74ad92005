from functools import partial
from pathlib import Path

import click

from evenhand.cli.options import json_option, show


@click.command()
@click.option(
    "--data",
    type=click.Path(path_type=Path),
    metavar="DATA",
    help="Send these labelled faces, in place of recorded outputs.",
)
@click.option("--port", type=click.IntRange(0, 65535), help="[default: 3000 if it is free]")
@click.option(
    "--seconds",
    type=click.IntRange(1),
    default=10,
    show_default=True,
    help="The length of each of the five scenes.",
)
@click.option("--stay", is_flag=True, help="Keep the server and its traffic going afterwards.")
@json_option
def command(data: Path | None, port: int | None, seconds: int, stay: bool, as_json: bool) -> None:
    """Show a collapse and its alert, in about a minute.

    It starts a server of its own and shows healthy traffic, a happier crowd that pages nobody,
    a failing camera that does, a gap between groups, and recovery. Open the status page to watch.

    \b
    Examples:
      evenhand demo
      evenhand demo --data fer2013.zip --stay
      evenhand demo --seconds 120          long enough for Prometheus to page
    """
    from evenhand.demo.play import run_demo

    photos = None
    if data is not None:
        from evenhand.demo.photos import read_photos

        photos = read_photos(data)
    say = partial(click.echo, err=as_json)
    show(run_demo(photos, port=port, seconds=seconds, stay=stay, say=say), as_json)
