"""Chooses a model's input: for pictures, their size, their colour and whether they are faces."""

import numpy as np

from evenhand.core.errors import BadInput
from evenhand.service.inputs.faces import find_faces
from evenhand.service.inputs.kinds import ImageInput, InputSpec, SpeechInput, TextInput
from evenhand.service.inputs.pictures import HeicExtraMissing, read_picture
from evenhand.training.data import Dataset
from evenhand.training.models.registry import find_net
from evenhand.training.recipe import Recipe

SAMPLES = 40
SIDE_RANGE = 16, 96
"""Pictures keep their own size between these, unless `--size` says otherwise."""
COLOUR_SPREAD = 2.0
FACES_SHARE = 0.6


def choose_input(dataset: Dataset, recipe: Recipe) -> InputSpec:
    """The recipe's choices come first, then the net's, then what a sample of the data shows."""
    net = find_net(recipe.net, dataset.kind)
    if dataset.kind != "image":
        if recipe.size or recipe.colour or recipe.equalise or recipe.faces or recipe.mirror:
            raise BadInput(
                "--size, --colour, --equalise, --faces and --mirror are for pictures, "
                f"and {dataset.source} holds {dataset.kind}"
            )
        if recipe.mixup and dataset.kind == "text":
            raise BadInput(f"--mixup cannot blend words, and {dataset.source} holds text")
        return SpeechInput() if dataset.kind == "speech" else TextInput()

    files = sample_pictures(dataset)
    sides, spreads = [], []
    for picture in (read_picture(file, mode="RGB", side=SIDE_RANGE[1]) for file in files):
        sides.append(max(picture.size))
        spreads.append(np.ptp(np.asarray(picture.resize((32, 32))), axis=2).mean())
    side = recipe.size or net.size or int(np.clip(np.median(sides), *SIDE_RANGE))
    colours = recipe.colour, net.colour, bool(np.mean(spreads) > COLOUR_SPREAD)
    colour = next(choice for choice in colours if choice is not None)
    return ImageInput(
        height=side,
        width=side,
        channels=3 if colour else 1,
        equalise=recipe.equalise,
        faces=are_faces(files) if recipe.faces is None else recipe.faces,
    )


def sample_pictures(dataset: Dataset) -> list[bytes]:
    """Some of the files that can be read."""
    files = []
    for row in np.random.default_rng(0).permutation(len(dataset))[:SAMPLES].tolist():
        try:
            read_picture(file := dataset.read(row), mode="RGB", side=SIDE_RANGE[1])
        except HeicExtraMissing as refusal:
            raise HeicExtraMissing(f"{dataset.paths[row]}: {refusal.message}") from None
        except BadInput:
            continue
        files.append(file)
    if not files:
        raise BadInput(f"the pictures in {dataset.source} cannot be read; `audit` says why")
    return files


def are_faces(files: list[bytes]) -> bool:
    """Whether most of these pictures are one cropped face."""
    spec = ImageInput(faces=True)
    return bool(np.mean([len(find_faces(file, spec)) == 1 for file in files]) > FACES_SHARE)


def describe_input(spec: InputSpec) -> str:
    if spec.kind != "image":
        return "clips" if spec.kind == "speech" else "texts"
    colours = f"{'equalised ' * spec.equalise}{'grey' if spec.channels == 1 else 'colour'}"
    return f"{colours} {'faces' if spec.faces else 'pictures'} of {spec.width}×{spec.height}"
