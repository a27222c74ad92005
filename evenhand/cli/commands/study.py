"""The `evenhand study` command."""

import math
from pathlib import Path
from typing import Any

import click

from evenhand.cli import options

METHODS = click.Choice(["trim", "oversample", "weights", "logit"])


def _sizes(_context: click.Context, _option: click.Parameter, given: str) -> list[float]:
    try:
        sizes = [
            float(size.rstrip("% ")) / (100 if "%" in size else 1) for size in given.split(",")
        ]
    except ValueError:
        sizes = []
    if not sizes or not all(0 < size < math.inf for size in sizes):
        raise click.BadParameter("give numbers of items or shares, such as 3000,9000,100%")
    return sizes


@click.command()
@options.data_argument
@click.option(
    "--sizes",
    default="11%,33%,100%",
    show_default=True,
    callback=_sizes,
    help="Numbers of training items, or shares of them.",
)
@click.option(
    "--balance",
    "methods",
    type=METHODS,
    multiple=True,
    default=["logit"],
    show_default=True,
    help="Also try this method on the natural items. May be repeated.",
)
@click.option("--net", help="As for `train`.")
@click.option("--size", type=int, help="The pictures' side. A small one makes a quick study.")
@click.option("--epochs", type=int, help="For every fit. Default: as `train` would choose.")
@click.option("--seed", type=int, help="Default: 0.")
@click.option(
    "--seeds", type=click.IntRange(1), default=1, help="Repeat each fit to see its noise."
)
@click.option("--jobs", type=click.IntRange(1), default=1, help="Fits at once; worth it on a GPU.")
@options.device_option
@options.column_options
@options.report_option
@options.json_option
def command(
    data: tuple[Path, ...],
    merge: Path | None,
    groups: tuple[str, ...],
    subject: str | None,
    net: str | None,
    size: int | None,
    epochs: int | None,
    seed: int | None,
    report: Path | None,
    as_json: bool,
    **plan: Any,
) -> None:
    """Compare levelled and natural training data at several sizes.

    Nothing is stored. --report draws the table as a plot.

    \b
    Examples:
      evenhand study photos/ --report study.html
      evenhand study ferplus.csv --sizes 3000,9000,100% --balance weights --seeds 3
    """
    from evenhand.training.data import open_dataset
    from evenhand.training.recipe import Recipe

    recipe = Recipe.of(net=net, size=size, epochs=epochs, seed=seed)
    dataset = open_dataset(data, merge=merge, groups=groups, subject=subject)

    from evenhand.training.study.class_balance import study

    result = study(dataset, recipe, **plan)
    options.show(result, as_json)
    if report:
        from evenhand.training.reports.study import write_study

        write_study(report, result)
