"""The time to answer a 12-megapixel JPEG, and what it costs small requests beside it.

python -m benchmarks.photos
"""

import argparse
import io
import statistics
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps
from sklearn.datasets import load_sample_images

from benchmarks.timing import durations
from evenhand.service.inputs import detector, framing
from evenhand.service.inputs.pictures import Photo
from harness.samples import portrait, saved
from harness.servers import serve


def phone_photo() -> bytes:
    """Upright 3000 by 4000 and stored on its side, with a face and a sensor's grain."""
    scene = Image.fromarray(load_sample_images().images[0]).resize((3000, 4000))
    scene.paste(portrait().resize((1400, 1400)), (800, 1000))
    grain = np.random.default_rng(0).normal(0, 3, (4000, 3000, 1)).astype(np.float32)
    scene = Image.fromarray((np.asarray(scene) + grain).clip(0, 255).astype(np.uint8))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return saved(scene.transpose(Image.Transpose.ROTATE_90), quality=92, exif=exif)


def decode_in_full(file: bytes) -> Image.Image:
    return ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert("L")


def same_search(file: bytes, *, main_only: bool) -> None:
    picture = decode_in_full(file)
    assert framing.frames(Photo(file, picture, picture.size), main_only=main_only)[1]


def at_every_scale(file: bytes) -> None:
    assert len(detector.detect(decode_in_full(file), smallest=framing.MIN_FACE))


def milliseconds(work: Callable[[], object], repeats: int) -> list[float]:
    return [1000 * seconds for seconds in durations(work, repeats, warm_up=1)]


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    photo, small = phone_photo(), saved(portrait().convert("L").resize((48, 48)))
    with tempfile.TemporaryDirectory() as folder, serve(Path(folder), workers=1) as server:

        def post(route: str, file: bytes) -> None:
            server.http.post(route, content=file).raise_for_status()

        size = f"{len(photo) / 1e6:.1f} MB"
        print(f"| {size} | Over HTTP | Full decode, same search | Full decode, every scale |")
        print("|---|---|---|---|")
        everywhere = statistics.median(milliseconds(partial(at_every_scale, photo), 2))
        for route, main_only in (("/predict", True), ("/predict/faces", False)):
            ours = statistics.median(milliseconds(partial(post, route, photo), 15))
            same = statistics.median(
                milliseconds(partial(same_search, photo, main_only=main_only), 15)
            )
            peers = (f"{peer:,.0f} ms ({peer / ours:.1f}×)" for peer in (same, everywhere))
            print(f"| `{route}` | {ours:.0f} ms | " + " | ".join(peers) + " |")

        print("\n| A 48×48 JPEG, one worker | Median | p99 |\n|---|---|---|")
        alone = milliseconds(partial(post, "/predict", small), 3000)
        with ThreadPoolExecutor(1) as pool:
            timing = pool.submit(milliseconds, partial(post, "/predict", small), 3000)
            while not timing.done():
                post("/predict/faces", photo)
        for title, times in (
            ("Alone", alone),
            ("Beside a stream of those photos", timing.result()),
        ):
            print("| {} | {:.1f} ms | {:.1f} ms |".format(title, *np.percentile(times, [50, 99])))


if __name__ == "__main__":
    main()
