"""Options and printing that several commands share."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from pydantic import BaseModel

Command = TypeVar("Command", bound=Callable[..., Any])


def _hide_unwanted_gpus(_context: click.Context, _option: click.Parameter, device: str) -> str:
    """A backend that sees a GPU takes memory on it, even for work on the CPU.

    This runs before Keras is imported, and holds for the processes that a command starts.
    """
    if device.startswith("cpu"):
        os.environ.update(CUDA_VISIBLE_DEVICES="", JAX_PLATFORMS="cpu")
    return device


json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON object, and nothing else."
)
data_argument = click.argument("data", nargs=-1, required=True, type=click.Path(path_type=Path))
device_option = click.option(
    "--device",
    type=click.Choice(["auto", "cpu", "cpu-bfloat16", "gpu"]),
    default="auto",
    callback=_hide_unwanted_gpus,
    help="`auto` takes a GPU if there is one; `gpu` fails if there is none. "
    "`cpu-bfloat16` is quicker than `cpu` on one that has bfloat16 instructions.",
)
split_option = click.option(
    "--split",
    type=click.Choice(["train", "validation", "test", "all"], case_sensitive=False),
    help="By default test; or all, if DATA has no splits and is new to the model.",
)
report_option = click.option(
    "--report",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    metavar="FILE",
    callback=lambda _context, _option, file: _in_a_folder(file),
    help="Also write a self-contained HTML report.",
)

groups_option = click.option(
    "--groups",
    metavar="COLS",
    multiple=True,
    callback=lambda _context, _option, given: tuple(
        name.strip() for names in given for name in names.split(",") if name.strip()
    ),
    help="The columns that say which groups a row is in, with commas between.",
)


def outcome_options[Command: Callable[..., Any]](command: Command) -> Command:
    """`--favourable` and the `threshold_options`, which are all settings too."""
    command = click.option(
        "--favourable",
        metavar="CLASS",
        help="The class that people want. Groups' selection rates are judged by it.",
    )(command)
    return threshold_options(command)


def threshold_options[Command: Callable[..., Any]](command: Command) -> Command:
    """`--positive` and `--threshold`."""
    command = click.option(
        "--threshold",
        type=float,
        metavar="T",
        help="The score from which the positive class is chosen.",
    )(command)
    return click.option(
        "--positive",
        metavar="CLASS",
        help="Of two classes, the one that a lone score or a threshold is for.",
    )(command)


def log_options[Command: Callable[..., Any]](command: Command) -> Command:
    """`--column`, `--groups`, `--class` and the `outcome_options`."""
    command = click.option(
        "--class",
        "classes",
        multiple=True,
        metavar="NAME",
        help="A class that the reference does not name. May be repeated.",
    )(outcome_options(command))
    return click.option(
        "--column",
        multiple=True,
        metavar="ROLE=NAME",
        help="Names the column of a role: label, predicted, score, time, id, input_id or subject."
        " May be repeated.",
    )(groups_option(command))


def column_options[Command: Callable[..., Any]](command: Command) -> Command:
    """`--merge`, `--groups` and `--subject`, as the keywords that `open_dataset` takes."""
    command = click.option(
        "--subject",
        metavar="COL",
        help="The manifest's column that says which rows are one speaker, person or video.",
    )(command)
    command = groups_option(command)
    return click.option(
        "--merge",
        type=click.Path(path_type=Path),
        metavar="FILE",
        help='Join fine classes into coarse ones: JSON such as {"joy": ["joy", "love"]}, '
        "or a table with the columns from and to.",
    )(command)


def show(result: "BaseModel", as_json: bool) -> None:
    """Print a command's result: its JSON, or the text that its `__str__` gives."""
    click.echo(result.model_dump_json(by_alias=True) if as_json else str(result))


def _in_a_folder(file: Path | None) -> Path | None:
    """Refuse a report that cannot be written before the work is done, not after."""
    if file is not None and not file.parent.is_dir():
        raise click.BadParameter(f"there is no folder {file.parent}")
    return file


def server_options[Command: Callable[..., Any]](command: Command) -> Command:
    """`--host`, `--port` and `--state`."""
    command = click.option(
        "--state",
        type=click.Path(file_okay=False, path_type=Path),
        metavar="DIR",
        help="Folder of the ledger and the tokens.  [default: ~/.local/state/evenhand]",
    )(command)
    command = click.option(
        "--port", type=click.IntRange(0, 65535), default=3000, show_default=True
    )(command)
    return click.option(
        "--host",
        default="127.0.0.1",
        show_default=True,
        help="The address to listen on.",
    )(command)
