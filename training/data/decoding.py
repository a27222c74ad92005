"""Run the service's decoder over a data set, a chunk at a time."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from tqdm import tqdm

from evenhand.core.errors import BadInput
from evenhand.service.inputs.decoded import Decoded
from evenhand.service.inputs.decoders import decoder_for
from evenhand.service.inputs.kinds import InputSpec
from evenhand.training.data.dataset import Dataset

CHUNK = 256
THREADS = min(os.cpu_count() or 1, 8)


def decode_chunks(
    dataset: Dataset, spec: InputSpec, *, doing: str
) -> Iterator[list[Decoded | BadInput]]:
    """Every item in order. One that the service would refuse is given as that refusal."""
    if spec.kind != dataset.kind:
        raise BadInput(f"the model takes {spec.kind}, but {dataset.source} holds {dataset.kind}")

    decoder = decoder_for(spec)

    def decode(row: int) -> Decoded | BadInput:
        try:
            return decoder.decode(dataset.read(row))
        except BadInput as refusal:
            return type(refusal)(refusal.message)  # without the traceback, which holds the file

    def is_quick(row: int) -> bool:
        try:
            return decoder.is_quick(dataset.read(row))
        except BadInput:
            return True

    bar = tqdm(desc=doing, total=len(dataset), unit=" items", delay=1, leave=False, disable=None)
    with bar, ThreadPoolExecutor(THREADS) as pool:
        for start in range(0, len(dataset), CHUNK):
            rows = range(start, min(start + CHUNK, len(dataset)))
            # Threads pay only where the decoder spends its time outside Python.
            yield list(map(decode, rows) if is_quick(start) else pool.map(decode, rows))
            bar.update(len(rows))
