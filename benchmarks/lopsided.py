"""A model trained on 97% happy and neutral faces: what the gate says, and then the monitor.

    python -m benchmarks.lopsided fer2013.zip

Train keeps every happy and neutral face, and so few others that those are 3%. The model is fitted
with `--balance none`, and exported twice: with the natural validation split, and with one that is
as lopsided as train. Each is gated, served all the same, and sent the test faces until it raises
`PredictionCollapse`: first without their labels, and then with them.
"""

import argparse
import subprocess
import tempfile
import time
from itertools import product
from pathlib import Path
from zlib import crc32

import numpy as np

from evenhand.training.data import Dataset, open_dataset
from evenhand.training.data.dataset import SPLITS, TEST, TRAIN
from harness.servers import BIN, environment, serve

COMMON = ("happy", "neutral")
SHARE = 0.97
SENT, STEP = 1_500, 50


def write_manifest(source: Path, folder: Path, *, throughout: bool = True) -> Path:
    """The lopsided list, beside a link to the pictures."""
    dataset = open_dataset(source)
    names = np.array(dataset.classes)[dataset.labels]
    common = np.isin(names, COMMON)
    train = dataset.splits == TRAIN
    rare_kept = (common & train).sum() / (~common & train).sum() * (1 - SHARE) / SHARE
    kept = common | np.array([crc32(path.encode()) < rare_kept * 2**32 for path in dataset.paths])
    kept |= ~train & (not throughout)
    rows = zip(dataset.paths[kept], names[kept], dataset.splits[kept], strict=True)
    folder.mkdir(exist_ok=True)
    (folder / source.name).symlink_to(source.resolve())
    manifest = folder / "lopsided.csv"
    lines = (f"{path},{name},{SPLITS[split]}\n" for path, name, split in rows)
    manifest.write_text("path,label,split\n" + "".join(lines))
    return manifest


def until_the_alert(dataset: Dataset, folder: Path) -> str:
    order = np.random.default_rng(0).permutation(len(dataset))
    with serve(folder, model="lopsided", workers=1) as server:
        for labelled, start in product((False, True), range(0, SENT, STEP)):
            rows = order[labelled * SENT + start :][:STEP]
            files = [("file", dataset.read(row)) for row in rows]
            answers = server.http.post("/predict/batch", files=files).json()["predictions"]
            if labelled:
                truth = zip(answers, dataset.labels[rows], strict=True)
                labels = [{"id": one["id"], "label": dataset.classes[true]} for one, true in truth]
                server.http.post("/feedback", json=labels).raise_for_status()
            time.sleep(0.5)
            for alert in server.http.get("/status").json()["alerts"]:
                if alert["alert"] == "PredictionCollapse":
                    return (
                        f"PredictionCollapse at prediction {alert['row']:,}, with "
                        f"{labelled * (start + STEP)} labels sent: {alert['message']}"
                    )
    return f"No PredictionCollapse in {2 * SENT:,} predictions."


def run(folder: Path, *arguments: object) -> None:
    print("\n$ evenhand", *arguments, flush=True)
    done = subprocess.run([BIN / "evenhand", *map(str, arguments)], env=environment(folder))
    print(f"exit status {done.returncode}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--fitted", type=Path, help="weights from `train --fit-only` on a GPU")
    given = parser.parse_args()
    dataset = open_dataset(given.data)
    with tempfile.TemporaryDirectory() as temporary:
        fitted = given.fitted or Path(temporary, "fitted")
        for name in ("lopsided", "natural"):
            print(f"\n# With {name} validation and test splits")
            folder = Path(temporary, name)
            manifest = write_manifest(given.data, folder, throughout=name == "lopsided")
            if not fitted.exists():
                options = "--balance", "none", "--epochs", 10, "--fit-only", "--work", fitted
                run(folder, "train", manifest, *options)
            run(folder, "train", manifest, "--name", "lopsided", "--fitted", fitted)
            run(folder, "gate", "lopsided", manifest)
            run(folder, "build", "lopsided")
            print(f"\n{until_the_alert(dataset[dataset.splits == TEST], folder)}")


if __name__ == "__main__":
    main()
