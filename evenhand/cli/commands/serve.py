from typing import Any

import click

from evenhand.cli.options import outcome_options, server_options


@click.command()
@click.argument("model", default="faces")
@server_options
@outcome_options
@click.option("--workers", type=click.IntRange(1), help="[default: one a core, up to 8]")
def command(model: str, host: str, port: int, **settings: Any) -> None:
    """Serve a model and monitor its predictions.

    MODEL is a tag in the BentoML model store, or `faces` for the bundled model.

    \b
    Examples:
      evenhand serve
      evenhand serve pets:latest --port 8080 --workers 4
      evenhand serve spam --positive spam --threshold 0.8
      EVENHAND_TOKEN=secret evenhand serve pets --host 0.0.0.0
    """
    from evenhand.core.settings import load_settings
    from evenhand.service.bento.launch import serve_model
    from evenhand.service.bento.welcome import welcome

    def announce(url: str) -> None:
        click.echo(welcome(url, load_settings(**settings)))

    serve_model(model, host=host, port=port, announce=announce, **settings)
