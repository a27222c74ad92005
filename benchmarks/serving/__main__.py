"""Throughput, latency, start-up and memory beside BentoML and mosec: one input a request."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx

from benchmarks.serving import servers
from benchmarks.serving.load import as_wav, inputs, median_run, wrk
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


def is_accepted(artefact: Artefact, file: bytes) -> bool:
    """The public sets have a silent clip or two, which every server would refuse."""
    try:
        decoder_for(artefact.manifest.input).decode(file)
    except BadInput:
        return False
    return True


def print_answers(chosen: list[servers.Contender], files: list[bytes]) -> None:
    """A line of JSON for each contender, with its answer to each file."""
    for contender in chosen:
        with servers.started(contender, files[0]) as server, httpx.Client(timeout=120) as http:
            requests = [contender.request(server.url, file) for file in files]
            replies = [http.send(request).raise_for_status().json() for request in requests]
            line = {
                "server": contender.name,
                "answers": [reply[0] if contender.takes_list else reply for reply in replies],
            }
            if contender is chosen[0]:
                line["load"] = wrk(requests, connections=1, seconds=1)._asdict()
        print(json.dumps(line), flush=True)


def print_table(
    chosen: list[servers.Contender], files: list[bytes], *, seconds: int, runs: int
) -> None:
    print("| Server | Requests/s | Evenhand ÷ it | p99 | Median, 1 connection | Start | Memory |")
    print("|---" * 7 + "|")
    ours = 0.0
    for contender in chosen:
        with servers.started(contender, files[0]) as server:
            requests = [contender.request(server.url, file) for file in files]
            time.sleep(3)  # for the second worker
            wrk(requests, connections=32, seconds=3)
            busy = median_run(requests, connections=32, seconds=seconds, runs=runs)
            idle = median_run(requests, connections=1, seconds=2, runs=runs)
            memory = servers.megabytes(server.process)
            ours = ours or busy.rate
            print(
                f"| {contender.name} | {busy.rate:,.0f} | {ours / busy.rate:.2f} "
                f"| {busy.p99_ms:.1f} ms | {idle.median_ms:.2f} ms "
                f"| {server.start_seconds:.1f} s | {memory:,.0f} MB |",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="faces")
    parser.add_argument("--seconds", type=int, default=5)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", help="Evenhand, and the contenders with this in their name.")
    parser.add_argument("--wav", action="store_true", help="Send speech as WAV, not as Opus.")
    parser.add_argument(
        "--check",
        type=Path,
        nargs="+",
        metavar="FILE",
        help="Only print each server's answers to these files.",
    )
    options = parser.parse_args()
    artefact = store.find(options.model)
    kind = artefact.manifest.input.kind
    if options.check:
        files = [path.read_bytes() for path in options.check]
    else:
        files = [as_wav(file) if options.wav else file for file in inputs(kind)]
        files = [file for file in files if is_accepted(artefact, file)]
    ours, *peers = contenders(store.BUNDLED if options.model == store.BUNDLED else "served", kind)
    chosen = [ours, *(peer for peer in peers if (options.only or "") in peer.name)]
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(artefact.folder, Path(scratch, "model"))
        os.environ |= {"BENTOML_HOME": f"{scratch}/bentoml", "BENCHMARK_MODEL": str(folder)}
        subprocess.run([sys.executable, "-m", "benchmarks.serving.variants", folder], check=True)
        if options.check:
            print_answers(chosen, files)
        else:
            print_table(chosen, files, seconds=options.seconds, runs=options.runs)


if __name__ == "__main__":
    main()
