"""`evenhand reference`."""

import click

from evenhand.cli.options import json_option, show
from evenhand.cli.remote import connected, url_option

model_option = click.option(
    "--model", metavar="NAME[:VERSION]", help="By default the version in use."
)


@click.group()
def command() -> None:
    """Show or change what a running server compares its traffic with.

    A new site's camera and crowd never match the data that a model was validated on. Once you
    have checked that its traffic is healthy, adopt that. A change needs EVENHAND_TOKEN, unless
    the server is your own on this machine and has made its token.

    \b
    Examples:
      evenhand reference show
      evenhand reference adopt --since 2h
      evenhand reference adopt --since 2027-02-01T09:00Z --until 2027-02-01T17:00Z
      evenhand reference revert
    """


@command.command("show")
@url_option
@json_option
def show_all(url: str | None, as_json: bool) -> None:
    """Describe each version's reference."""
    with connected(url) as client:
        show(client.reference(), as_json)


@command.command()
@click.option(
    "--since",
    default="1h",
    show_default=True,
    metavar="TIME",
    help="A time (UTC unless it has a zone), or how long ago: 90s, 30m, 2h or 1d.",
)
@click.option("--until", metavar="TIME", help="The same.  [default: now]")
@click.option("--force", is_flag=True, help="Adopt the span even if it is collapsed or short.")
@model_option
@url_option
@json_option
def adopt(
    since: str, until: str | None, force: bool, model: str | None, url: str | None, as_json: bool
) -> None:
    """Make a span of live traffic, with its labels, the reference.

    Alerts start anew; counters go on. A span that is collapsed or too short is refused with exit
    status 1.

    \b
    Example:
      evenhand reference adopt --since 1d --until 2h
    """
    with connected(url) as client:
        adopted = client.adopt_reference(since, until, model=model, force=force)
    show(adopted, as_json)


@command.command()
@model_option
@url_option
@json_option
def revert(model: str | None, url: str | None, as_json: bool) -> None:
    """Undo the last adoption."""
    with connected(url) as client:
        restored = client.revert_reference(model=model)
    show(restored, as_json)
