"""The `evenhand train` command."""

from pathlib import Path
from typing import Any

import click

from evenhand.cli.options import column_options, data_argument, device_option, json_option, show

FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command()
@data_argument
@click.option("--name", help="The model's name in the store.")
@click.option(
    "--net",
    help="For pictures: fast (the default), fine, large, fc, cnn1, cnn3, cnn6, stereotype or asl. "
    "Or your own builder, as FILE.py:FUNCTION or MODULE:FUNCTION.",
)
@click.option("--epochs", type=int, help="Default: the net's own, and more for a small set.")
@click.option("--seed", type=int, help="Default: 0.")
@device_option
@click.option(
    "--balance",
    type=click.Choice(["none", "trim", "oversample", "weights", "logit"]),
    help="How to keep large classes from drowning small ones. Default: logit.",
)
@click.option(
    "--balance-strength", type=float, help="How far `logit` levels the classes, 0 to 1. Default: 1."
)
@column_options
@click.option("--debias", metavar="COL", help="Close the gap in errors between these groups.")
@click.option("--debias-strength", type=float, help="The gap's weight in the loss.")
@click.option("--size", type=int, help="The pictures' side. Default: their own, up to 96.")
@click.option("--colour/--grey", default=None, help="Default: as the pictures are.")
@click.option("--equalise", is_flag=True, help="Equalise each histogram, also when serving.")
@click.option(
    "--faces/--no-faces", default=None, help="The pictures are cropped faces. Default: look."
)
@click.option("--augment", type=float, help="Strength of augmentation, 0 to 3. Default: 1.")
@click.option("--lighting/--no-lighting", default=None, help="Vary the light. Default: do.")
@click.option("--mirror/--no-mirror", default=None, help="Mirror pictures. Default: faces only.")
@click.option("--mixup", type=float, help="The share of items to blend in pairs. Default: 0.")
@click.option(
    "--teacher",
    "teachers",
    metavar="MODEL",
    multiple=True,
    help="Distil from this model or --work folder. Repeat it for an ensemble.",
)
@click.option(
    "--start-from", metavar="DIR", help="Go on from the weights in a finished --work folder."
)
@click.option(
    "--votes",
    type=click.Path(exists=True, dir_okay=False),
    help="Also learn how several people labelled the items: a table of path and votes_… columns.",
)
@click.option(
    "--optimiser", type=click.Choice(["adamw", "muon"]), help="Default: muon for pictures."
)
@click.option("--batch-size", type=int, help="Default: the net's own, and less for a small set.")
@click.option("--learning-rate", type=float, help="At its peak. Default: the net's own.")
@click.option("--weight-decay", type=float, help="Default: the net's own.")
@click.option("--smoothing", type=float, help="Label smoothing. Default: the net's own.")
@click.option("--about", default="", help="Words for the model's card: its purpose and terms.")
@click.option("--float", "in_float", is_flag=True, help="Serve float32 even if int8 is harmless.")
@click.option("--work", type=FOLDER, metavar="DIR", help="Keep checkpoints and weights here.")
@click.option("--fit-only", is_flag=True, help="Stop when --work holds the fitted weights.")
@click.option("--fitted", type=FOLDER, metavar="DIR", help="Export the weights of a --fit-only.")
@json_option
def command(
    data: tuple[Path, ...],
    name: str | None,
    device: str,
    merge: Path | None,
    groups: tuple[str, ...],
    subject: str | None,
    about: str,
    in_float: bool,
    work: Path | None,
    fit_only: bool,
    fitted: Path | None,
    as_json: bool,
    **choices: Any,
) -> None:
    """Train a model on DATA, calibrate and export it, and store it.

    DATA is a folder or zip of class folders, or a CSV manifest; several are joined. If a run is
    stopped, the same command resumes it.

    \b
    Examples:
      evenhand train photos/ --name pets
      evenhand train clips.csv --name voices --groups sex --subject speaker --debias sex
      evenhand train photos/ --device gpu --fit-only --work run/    on one machine
      evenhand train photos/ --name pets --fitted run/              then on another
    """
    if fit_only and (fitted or not work):
        raise click.UsageError("--fit-only needs --work DIR, and cannot go with --fitted")
    if not fit_only and name is None:
        raise click.UsageError("Missing option '--name'.")

    from evenhand.training.data import open_dataset
    from evenhand.training.data.class_names import classes_with_equal_names
    from evenhand.training.fitting.fit_record import FitRecord
    from evenhand.training.models.registry import check_net_name
    from evenhand.training.recipe import Recipe

    recipe = Recipe.of(**choices)
    if fitted and recipe != Recipe():
        raise click.UsageError("--fitted exports weights as they are: it takes no fitting options")
    if choices["balance_strength"] is not None and recipe.balance != "logit":
        raise click.UsageError("--balance-strength goes with --balance logit only")
    if recipe.debias and recipe.debias not in groups:
        groups = (*groups, recipe.debias)
    # A finished fit that has two classes with equal names needs its data read that way.
    keep = fitted is not None and bool(classes_with_equal_names(FitRecord.open(fitted).classes))
    dataset = open_dataset(data, merge=merge, groups=groups, subject=subject, keep_spellings=keep)
    check_net_name(recipe.net, dataset.kind)

    from evenhand.training import train

    storing: dict[str, Any] = {"name": name, "about": about, "int8": not in_float}
    if fit_only and work:
        show(train.fit_only(dataset, recipe, work=work, device=device), as_json)
    elif fitted:
        show(train.export_fitted(dataset, work=fitted, **storing), as_json)
    else:
        show(train.train(dataset, recipe, device=device, work=work, **storing), as_json)
