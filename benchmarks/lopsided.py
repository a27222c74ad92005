"""A model trained on 97% happy and neutral faces: what the gate says, and then the monitor.

    python -m benchmarks.lopsided fer2013.zip

The list keeps every happy and neutral face, and so few others that those are 3%. The
model is trained with `--balance none` and gated. It is then served all the same, and is sent the
test faces without their labels until it raises `PredictionCollapse`.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path
from zlib import crc32

import numpy as np

from training.data import Dataset, open_dataset
from training.data.dataset import SPLITS, TEST, TRAIN

COMMON = ("happy", "neutral")
SHARE = 0.97
STEP = 50


def write_manifest(source: Path, folder: Path) -> Path:
    """The lopsided list, beside a link to the pictures."""
    dataset = open_dataset(source)
    names = np.array(dataset.classes)[dataset.labels]
    common = np.isin(names, COMMON)
    train = dataset.splits == TRAIN
    rare_kept = (common & train).sum() / (~common & train).sum() * (1 - SHARE) / SHARE
    kept = common | np.array([crc32(path.encode()) < rare_kept * 2**32 for path in dataset.paths])
    rows = zip(dataset.paths[kept], names[kept], dataset.splits[kept], strict=True)
    (folder / source.name).symlink_to(source.resolve())
    manifest = folder / "lopsided.csv"
    manifest.write_text(
        "path,label,split\n" + "".join(f"{p},{n},{SPLITS[s]}\n" for p, n, s in rows)
    )
    return manifest


def until_the_alert(dataset: Dataset, folder: Path) -> str:
    from tests.servers import serve

    with serve(folder, model="lopsided", workers=1) as server:
        for rows in np.array_split(
            np.random.default_rng(0).permutation(len(dataset)), len(dataset) // STEP
        ):
            files = [("file", dataset.read(row)) for row in rows]
            server.http.post("/predict/batch", files=files).raise_for_status()
            time.sleep(0.5)
            for alert in server.http.get("/status").json()["alerts"]:
                if alert["alert"] == "PredictionCollapse":
                    return f"PredictionCollapse at prediction {alert['row']:,}: {alert['message']}"
    return f"No PredictionCollapse in {len(dataset):,} predictions."


def main() -> None:
    from tests.servers import BIN, environment

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--fitted", type=Path, help="weights from `train --fit-only` on a GPU")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        manifest = write_manifest(given.data, folder)
        fitting = ["--fitted", given.fitted] if given.fitted else ["--balance", "none"]
        for arguments in (
            ["train", manifest, "--name", "lopsided", *fitting],
            ["gate", "lopsided", manifest],
            ["gate", "lopsided", given.data, "--against", "faces"],
            ["build", "lopsided"],
        ):
            print("\n$ evenhand", *arguments, flush=True)
            done = subprocess.run([BIN / "evenhand", *arguments], env=environment(folder))
            print(f"exit status {done.returncode}", flush=True)
        dataset = open_dataset(given.data)
        print(f"\n{until_the_alert(dataset[dataset.splits == TEST], folder)}")


if __name__ == "__main__":
    main()
