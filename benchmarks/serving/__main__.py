"""Throughput, latency, start-up and memory beside BentoML and mosec: one input a request."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.serving import servers
from benchmarks.serving.load import as_wav, inputs, typical, wrk
from evenhand.core.errors import BadInput
from evenhand.service.inputs.decoders import decoder_for
from evenhand.service.model import store
from evenhand.service.model.artefact import Artefact


def contenders(model: str, kind: str) -> list[servers.Contender]:
    if kind != "image":
        return [servers.evenhand(model), servers.bentoml(batching=False)]
    return [
        servers.evenhand(model),
        servers.unmonitored(model),
        servers.evenhand("float32", "Evenhand, float32 fallback"),
        servers.bentoml(batching=False),
        servers.bentoml(batching=True),
        servers.mosec("tensorflow", "TensorFlow"),
        servers.mosec("onnx", "ONNX Runtime float32"),
        servers.mosec("litert", "Evenhand's engine"),
        servers.mosec("litert", "Evenhand's engine", batch=1),
    ]


def is_taken(artefact: Artefact, file: bytes) -> bool:
    """The public sets have a silent clip or two, which every server would refuse."""
    try:
        decoder_for(artefact.manifest.input).decode(file)
    except BadInput:
        return False
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="faces")
    parser.add_argument("--seconds", type=int, default=5)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", help="Evenhand, and the contenders with this in their name.")
    parser.add_argument("--wav", action="store_true", help="Send speech as WAV, not as Opus.")
    options = parser.parse_args()
    artefact = store.find(options.model)
    kind = artefact.manifest.input.kind
    files = [as_wav(file) if options.wav else file for file in inputs(kind)]
    files = [file for file in files if is_taken(artefact, file)]
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(artefact.folder, Path(scratch, "model"))
        os.environ |= {"BENTOML_HOME": f"{scratch}/bentoml", "BENCHMARK_MODEL": str(folder)}
        subprocess.run([sys.executable, "-m", "benchmarks.serving.variants", folder], check=True)
        model = store.BUNDLED if options.model == store.BUNDLED else "served"
        print(
            "| Server | Requests/s | Evenhand ÷ it | p99 | Median, 1 connection | Start | Memory |"
        )
        print("|---" * 7 + "|")
        ours = 0.0
        for contender in contenders(model, kind):
            if ours and options.only and options.only not in contender.name:
                continue
            with servers.started(contender, files[0]) as server:
                requests = [contender.request(server.url, file) for file in files]
                time.sleep(3)  # for the second worker
                wrk(requests, connections=32, seconds=3)
                busy = typical(requests, connections=32, seconds=options.seconds, runs=options.runs)
                idle = typical(requests, connections=1, seconds=2, runs=options.runs)
                memory = servers.megabytes(server.process)
                ours = ours or busy.rate
                print(
                    f"| {contender.name} | {busy.rate:,.0f} | {ours / busy.rate:.2f} "
                    f"| {busy.p99_ms:.1f} ms | {idle.median_ms:.2f} ms "
                    f"| {server.start_seconds:.1f} s | {memory:,.0f} MB |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
