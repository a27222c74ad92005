from pathlib import Path

import click

from evenhand.cli.options import server_options


@click.command()
@click.option(
    "--reference",
    type=click.Path(path_type=Path),
    metavar="LOG",
    help="The model's predictions on held-out data, best with labels.",
)
@click.option("--name", metavar="MODEL[:VERSION]", help="For events that name no model.")
@server_options
def command(
    reference: Path | None, name: str | None, host: str, port: int, state: Path | None
) -> None:
    """Monitor a model that is served elsewhere.

    Send its predictions to /events. With EVENHAND_REDIS_URL set, this is also the one monitor
    behind several replicas of `serve`, which bring their own references.

    \b
    Examples:
      evenhand monitor --reference validation.csv --name spam:7
      curl --data-binary @today.csv http://127.0.0.1:3000/events
    """
    from evenhand.service.bento.launch import serve_monitor

    def announce(url: str) -> None:
        click.echo(f"Monitoring. Send predictions to {url}/events, and watch {url}/")

    serve_monitor(reference, name=name, host=host, port=port, state=state, announce=announce)
