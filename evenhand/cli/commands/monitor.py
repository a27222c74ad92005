from pathlib import Path
from typing import Any

import click

from evenhand.cli.options import log_options, server_options


@click.command()
@click.option(
    "--reference",
    type=click.Path(path_type=Path),
    metavar="LOG",
    help="The model's predictions on held-out data, best with labels.",
)
@click.option("--name", metavar="MODEL[:VERSION]", help="For events that name no model.")
@log_options
@server_options
def command(
    reference: Path | None,
    name: str | None,
    column: tuple[str, ...],
    groups: tuple[str, ...],
    classes: tuple[str, ...],
    host: str,
    port: int,
    **settings: Any,
) -> None:
    """Monitor a model that is served elsewhere.

    Send its predictions to /events. With EVENHAND_REDIS_URL set, this is also the one monitor
    behind several replicas of `serve`, which bring their own references.

    \b
    Examples:
      evenhand monitor --reference validation.csv --name spam:7
      curl -H "Authorization: Bearer $(cat ~/.local/state/evenhand/token)" \\
        --data-binary @today.csv http://127.0.0.1:3000/events
    """
    from evenhand.core.log_format import LogFormat, columns_by_role
    from evenhand.core.settings import load_settings
    from evenhand.service.bento.launch import serve_monitor
    from evenhand.service.bento.welcome import page_link

    def announce(url: str) -> None:
        loaded = load_settings(**settings)
        events, link = f"{url}{loaded.root_path}/events", page_link(url, loaded)
        click.echo(f"Monitoring. Send predictions to {events}, and watch {link}")

    serve_monitor(
        reference,
        name=name,
        log_format=LogFormat(columns_by_role(column), groups),
        classes=classes,
        host=host,
        port=port,
        announce=announce,
        **settings,
    )
