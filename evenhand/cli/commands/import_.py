"""The `evenhand import` command."""

from pathlib import Path
from typing import Any

import click

from evenhand.cli.options import column_options, json_option, show


@click.command("import")
@click.argument("file", type=click.Path(exists=True, path_type=Path))
@click.option("--name", required=True, help="The model's name in the store.")
@click.option(
    "--reference",
    required=True,
    type=click.Path(path_type=Path),
    metavar="DATA",
    help="Labelled pictures that the model was not trained on.",
)
@click.option(
    "--split",
    type=click.Choice(["validation", "test", "all"], case_sensitive=False),
    help="Of DATA. Default: the first of these that it has.",
)
@click.option(
    "--classes", metavar="NAMES", help="Each output's class, with commas between. Default: sorted."
)
@click.option(
    "--scale",
    help="The pixels that the model expects: raw (0 to 255), unit (0 to 1), signed (-1 to 1), "
    "torch, caffe, or MEAN/STD. Default: the one that is clearly best on DATA.",
)
@click.option("--bgr", is_flag=True, help="The model expects blue first, as OpenCV gives it.")
@click.option("--size", type=click.IntRange(1, 2048), help="For a model that takes any size.")
@click.option("--equalise", is_flag=True, help="The model expects equalised histograms.")
@click.option(
    "--faces/--no-faces", default=None, help="The pictures are cropped faces. Default: look."
)
@column_options
@click.option("--about", default="", help="Words for the model's card: its purpose and terms.")
@click.option("--float", "in_float", is_flag=True, help="Serve float32 even if int8 is harmless.")
@json_option
def command(
    file: Path,
    reference: Path,
    classes: str | None,
    merge: Path | None,
    groups: tuple[str, ...],
    subject: str | None,
    in_float: bool,
    as_json: bool,
    **choices: Any,
) -> None:
    """Take in a Keras model of pictures that was trained elsewhere.

    FILE is a .keras or .h5 model that gives logits or probabilities. No code in it is run. It is
    calibrated on DATA, exported and stored like a model from `train`.

    \b
    Examples:
      evenhand import model.keras --name pets --reference held-out/
      evenhand import old.h5 --name pets --reference photos.zip --scale unit --classes dog,cat
    """
    from evenhand.training.data import open_dataset

    dataset = open_dataset(reference, merge=merge, groups=groups, subject=subject)

    from evenhand.training.export.importing import import_model

    names = [name.strip() for name in (classes or "").split(",") if name.strip()]
    show(import_model(file, dataset, classes=names, int8=not in_float, **choices), as_json)
