"""What the commands that talk to a running server share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from evenhand.core.errors import BadInput, Conflict

if TYPE_CHECKING:
    from evenhand.client import Client

url_option = click.option(
    "--url", metavar="URL", help="The server.  [default: EVENHAND_URL, or http://127.0.0.1:3000]"
)


@contextmanager
def connected(url: str | None) -> Iterator["Client"]:
    """A client with the token of the settings. A 409 exits with 1, and other errors with 2."""
    from evenhand.client import Client, ClientError
    from evenhand.core.settings import load_settings

    settings = load_settings()
    token = settings.token or settings.read_token
    try:
        with Client(url, token=token.get_secret_value() if token else None) as client:
            yield client
    except ClientError as error:
        if error.status == Conflict.status:
            raise click.ClickException(error.message) from None
        raise BadInput(error.message) from None
