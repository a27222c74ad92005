"""Accuracy on FER2013's faces when they are pasted into larger scenes, or enlarged.

python -m benchmarks.scenes DATA_FOLDER [--split test] [--faces 500]
"""

import io
import zipfile
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_images

from evenhand.core.errors import Unusable
from evenhand.service.inputs.decoders import decoder_for
from evenhand.service.inputs.faces import FaceBox, find_faces
from evenhand.service.inputs.kinds import ImageInput
from evenhand.service.model import store
from evenhand.service.model.engine import Engine

SCENE = 640, 480
FACE_SIDES = 48, 240
ENLARGED = 224, 224


def jpeg(picture: Image.Image) -> bytes:
    picture.save(file := io.BytesIO(), "JPEG", quality=90)
    return file.getvalue()


def dimmed(picture: Image.Image) -> Image.Image:
    return picture.point(lambda level: level // 4)


def backdrops(folder: Path, random: np.random.Generator) -> Iterator[Image.Image]:
    """Endless random parts of four photos that show no face."""
    photos = [Image.fromarray(photo) for photo in load_sample_images().images]
    with zipfile.ZipFile(folder / "image_formats.zip") as archive:
        for shape in ("Landscape", "Portrait"):
            photos.append(Image.open(archive.open(f"exif/{shape}_1.jpg")).convert("RGB"))
    while True:
        photo = photos[random.integers(len(photos))]
        size = np.multiply(SCENE, random.uniform(0.5, 1) * min(np.divide(photo.size, SCENE)))
        corner = random.uniform(0, photo.size - size)
        yield photo.resize(SCENE, box=(*corner, *(corner + size)))


def contains(pasted: FaceBox, found: FaceBox) -> bool:
    across = found.x + found.width / 2 - pasted.x
    down = found.y + found.height / 2 - pasted.y
    return 0 < across < pasted.width and 0 < down < pasted.height


@click.command(help=__doc__)
@click.argument("folder", type=Path)
@click.option("--split", default="test")
@click.option("--faces", "count", default=500)
@click.option("--model", default="faces")
def main(folder: Path, split: str, count: int, model: str) -> None:
    artefact, random = store.find(model), np.random.default_rng(0)
    engine, spec = Engine(artefact), artefact.manifest.input
    assert isinstance(spec, ImageInput)
    archive, scenes = zipfile.ZipFile(folder / "fer2013.zip"), backdrops(folder, random)
    names = [name for name in archive.namelist() if name.startswith(split) and name[-1] != "/"]

    def answer(file: bytes) -> str | None:
        try:
            return engine.classes[int(engine.predict([decoder_for(spec).decode(file).array])[1][0])]
        except Unusable:
            return None

    truths, false_detections, faceless = [], [], []
    in_the_dark: dict[str, list[bool]] = {}
    answers: dict[str, list[str | None]] = {}
    for name in random.permutation(names)[:count]:
        face, scene = Image.open(archive.open(name)), next(scenes)
        if len(truths) % 4 == 0:
            faceless.append(answer(jpeg(scene)) is None)
        side = int(random.integers(*FACE_SIDES))
        x, y = random.integers(0, np.subtract(SCENE, side)).tolist()
        backlit, pasted = scene.copy(), FaceBox(x, y, side, side)
        scene.paste(face.resize((side, side)), (x, y))
        backlit.paste(dimmed(face).resize((side, side)), (x, y))
        if len(truths) % 4 == 0:
            for light, photo in (("a dark room", dimmed(scene)), ("a lit room", backlit)):
                boxes = [one.box for one in find_faces(jpeg(photo), spec)]
                in_the_dark.setdefault(light, []).append(any(contains(pasted, b) for b in boxes))
        found = find_faces(jpeg(scene), spec)
        hits = [one.decoded.array for one in found if contains(pasted, one.box)]
        false_detections.append(len(found) - bool(hits))
        truths.append(name.split("/")[1])
        for way, given in {
            "Plain crop": answer(archive.read(name)),
            "Crop enlarged to 224×224": answer(jpeg(face.resize(ENLARGED))),
            "Scene, `/predict`": answer(jpeg(scene)),
            "Scene, `/predict/faces`": (
                engine.classes[engine.predict(hits[:1])[1][0]] if hits else None
            ),
        }.items():
            answers.setdefault(way, []).append(given)

    print("| Sent as | Answered | Accuracy of those | The same as plain crops | Accuracy of all |")
    print("|---|---|---|---|---|")
    plain = np.array(answers["Plain crop"]) == np.array(truths)
    for way, labels in answers.items():
        answered, right = np.array([*map(bool, labels)]), np.array(labels) == np.array(truths)
        figures = answered, right[answered], plain[answered], right
        print(f"| {way} | " + " | ".join(f"{one.mean():.1%}" for one in figures) + " |")
    print(f"\n{len(truths):,} faces; {np.mean(false_detections):.3f} false finds a scene.", end=" ")
    print(f"Of {len(faceless):,} scenes without a face, {np.mean(faceless):.1%} were refused.")
    for light, hits in in_the_dark.items():
        print(f"At a quarter of their brightness in {light}, {np.mean(hits):.1%} were found.")


if __name__ == "__main__":
    main()
