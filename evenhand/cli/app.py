"""The `evenhand` command."""

import importlib
import pkgutil
from typing import Any

import click

from evenhand.cli import commands
from evenhand.core.errors import BadInput

EXTRA_OF_MODULE = {
    "h5py": "train",
    "keras": "train",
    "matplotlib": "train",
    "sklearn": "train",
    "tensorflow": "train",
    "soundfile": "speech",
    "soxr": "speech",
}


class BadInputExit(click.ClickException):
    """Prints one line, and exits with the status that means bad input."""

    exit_code = 2


class Commands(click.Group):
    """Finds each command in the module of its name, and turns mistakes into one line."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        modules = pkgutil.iter_modules(commands.__path__)
        return sorted(module.name.removesuffix("_") for module in modules)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        for module in pkgutil.iter_modules(commands.__path__, f"{commands.__name__}."):
            if module.name.removesuffix("_") == f"{commands.__name__}.{cmd_name}":
                command: click.Command = importlib.import_module(module.name).command
                return command
        return None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BadInput as error:
            raise BadInputExit(error.message) from error
        except ModuleNotFoundError as error:
            extra = EXTRA_OF_MODULE.get((error.name or "").partition(".")[0])
            if extra is None:
                raise
            raise BadInputExit(
                f'install Evenhand with its {extra} extra (in a checkout: pip install ".[{extra}]")'
            ) from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="evenhand")
def main() -> None:
    """Train and serve a classifier, and watch it for collapse and for gaps between groups.

    \b
    Examples:
      evenhand serve                      the bundled face model, on port 3000
      evenhand demo                       a collapse and its alert, in a minute
      evenhand train photos/ --name pets  a model of your own
    """
