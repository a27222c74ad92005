"""Made-up image data sets. Stripes give the class, and smooth noise makes each item unique."""

import io
import zipfile

import numpy as np
from PIL import Image

CLASSES = ("across", "down", "slant")


def pixels(seed, kind=0, side=32):
    random = np.random.default_rng(seed)
    noise = Image.fromarray(random.uniform(50, 205, (8, 8)).astype(np.uint8))
    rows, columns = np.mgrid[:side, :side] * 32 / side
    stripes = np.sin((rows, columns, rows + columns)[kind % 3] * 1.5 + random.uniform(0, 7))
    return np.clip(np.asarray(noise.resize((side, side))) + 40 * stripes, 0, 255).astype(np.uint8)


def encoded(array, format="PNG", **options):
    file = io.BytesIO()
    Image.fromarray(np.asarray(array, np.uint8)).save(file, format, **options)
    return file.getvalue()


def picture(seed, kind=0):
    return encoded(pixels(seed, kind))


def class_files(counts, *, prefix="", seed=0):
    """`counts` items of each class, by file name."""
    return {
        f"{prefix}{name}/{seed}-{n}.png": picture([seed, kind, n], kind)
        for kind, (name, count) in enumerate(zip(CLASSES, counts, strict=False))
        for n in range(count)
    }


def write(root, files):
    """Write `files`, by name, as a zip if `root` ends in `.zip` and else as a folder."""
    if root.suffix == ".zip":
        with zipfile.ZipFile(root, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, content)
        return root
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root
