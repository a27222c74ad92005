"""Puts an artefact's folder in the store as it is and as float32, and writes it as ONNX.

It runs as a process of its own, so that TensorFlow is gone before anything is measured.
"""

import sys
from pathlib import Path

from benchmarks.serving.engines import ONNX_FILE, traced
from evenhand.service.model import store
from evenhand.service.model.artefact import Artefact


def main(folder: Path) -> None:
    artefact = Artefact.open(folder)
    store.save(folder, "served")
    if artefact.manifest.input.kind != "image":
        return
    import tf2onnx

    from evenhand.training.export.exporting import float_copy

    scores, signature = traced(artefact)
    store.save(float_copy(artefact, folder.with_name("float32")).folder, "float32")
    tf2onnx.convert.from_function(scores, signature, output_path=str(folder / ONNX_FILE))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
