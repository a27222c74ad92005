"""Runs the service's decoder over a data set, and holds the arrays that it gives."""

import math
import os
import tempfile
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from tqdm import tqdm

from evenhand.core.categorical import Categorical
from evenhand.core.errors import BadInput
from evenhand.core.groups import overlay_equal_groups
from evenhand.core.prediction_log import PredictionLog
from evenhand.service.inputs.decoded import Decoded
from evenhand.service.inputs.decoders import decoder_for
from evenhand.service.inputs.kinds import InputSpec
from evenhand.service.inputs.pictures import HeicExtraMissing
from evenhand.training.data.dataset import Dataset, RowSelection, take_rows

if TYPE_CHECKING:
    from evenhand.service.model.engine import Engine

IN_MEMORY_BYTES = 256 * 2**20
BATCH = 64
DECODE_CHUNK = 256
DECODE_THREADS = min(os.cpu_count() or 1, 8)


@dataclass(frozen=True, slots=True)
class Examples:
    """Decoded items with their labels and groups, ready for a network or an engine."""

    classes: tuple[str, ...]
    arrays: NDArray[Any]
    """In memory, or mapped from a temporary file when large."""
    labels: NDArray[np.int32]
    groups: Mapping[str, Categorical]
    """The data set's groups, and those that the decoder measures."""
    subject: NDArray[np.uint64] | None
    usable: NDArray[np.bool_]
    leaked: NDArray[np.bool_]
    """True where the training data holds an exact or a near duplicate, or the same subject."""
    paths: NDArray[np.object_]
    rows: NDArray[np.intp]
    """Each item's place in the data set that was decoded."""

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: RowSelection) -> "Examples":
        chosen = np.arange(len(self))[rows]
        arrays = allocate((len(chosen), *self.arrays.shape[1:]), self.arrays.dtype)
        for start in range(0, len(chosen), BATCH):
            arrays[start : start + BATCH] = self.arrays[chosen[start : start + BATCH]]
        return replace(
            self,
            arrays=arrays,
            labels=self.labels[rows],
            groups={name: take_rows(column, rows) for name, column in self.groups.items()},
            subject=None if self.subject is None else self.subject[rows],
            usable=self.usable[rows],
            leaked=self.leaked[rows],
            paths=self.paths[rows],
            rows=self.rows[rows],
        )

    def log(
        self, scores: NDArray[np.float32], predicted: NDArray[np.int32] | None = None
    ) -> PredictionLog:
        """These items with a model's probabilities, as the figures and the monitor take them."""
        return PredictionLog(
            classes=self.classes,
            predicted=scores.argmax(axis=1).astype(np.int32) if predicted is None else predicted,
            scores=scores,
            label=self.labels,
            groups=self.groups,
            subject=self.subject,
            usable=self.usable,
        )


def allocate(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """An array of zeros. One larger than `IN_MEMORY_BYTES` is mapped from a file in `TMPDIR`."""
    if math.prod(shape) * np.dtype(dtype).itemsize <= IN_MEMORY_BYTES:
        return np.zeros(shape, dtype)
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, dtype, "w+", shape=shape)


def decode_chunks(
    dataset: Dataset, spec: InputSpec, *, title: str
) -> Iterator[list[Decoded | BadInput]]:
    """Every item in order, a chunk at a time. One that the service refuses gives its error."""
    if spec.kind != dataset.kind:
        raise BadInput(f"the model takes {spec.kind}, but {dataset.source} holds {dataset.kind}")

    decoder = decoder_for(spec)

    def decode(row: int) -> Decoded | BadInput:
        try:
            return decoder.decode(dataset.read(row))
        except HeicExtraMissing as refusal:
            # The file may be sound, so leaving it out would change the result in silence.
            raise HeicExtraMissing(f"{dataset.paths[row]}: {refusal.message}") from None
        except BadInput as refusal:
            return type(refusal)(refusal.message)  # without the traceback, which holds the file

    def is_quick(row: int) -> bool:
        try:
            return decoder.is_quick(dataset.read(row))
        except BadInput:
            return True

    bar = tqdm(desc=title, total=len(dataset), unit=" items", delay=1, leave=False, disable=None)
    with bar, ThreadPoolExecutor(DECODE_THREADS) as pool:
        for start in range(0, len(dataset), DECODE_CHUNK):
            rows = range(start, min(start + DECODE_CHUNK, len(dataset)))
            # Threads pay only where the decoder spends its time outside Python.
            yield list(map(decode, rows) if is_quick(start) else pool.map(decode, rows))
            bar.update(len(rows))


def decode(
    dataset: Dataset, spec: InputSpec, *, leaked: NDArray[np.bool_] | None = None
) -> Examples:
    """The items that the service would classify; any that it would refuse are left out."""
    arrays = allocate((len(dataset), *spec.shape), spec.dtype)
    kept = np.zeros(len(dataset), bool)
    usable: list[bool] = []
    measured: dict[str, list[str]] = {}
    chunks = decode_chunks(dataset, spec, title="Decoding")
    for row, item in enumerate(item for chunk in chunks for item in chunk):
        if not isinstance(item, BadInput):
            arrays[len(usable)] = item.array
            kept[row] = True
            usable.append(item.usable)
            for attribute, group in item.groups:
                measured.setdefault(attribute, []).append(group)
    dataset = dataset[kept]
    subjects = dataset.subjects
    return Examples(
        classes=dataset.classes,
        arrays=arrays[: len(dataset)],
        labels=dataset.labels,
        groups=_with_measured_groups(dataset.groups, measured),
        subject=None if subjects is None else (subjects.codes + 1).astype(np.uint64),
        usable=np.array(usable, bool),
        leaked=np.zeros(len(dataset), bool) if leaked is None else leaked[kept],
        paths=dataset.paths,
        rows=np.flatnonzero(kept),
    )


def _with_measured_groups(
    given: Mapping[str, Categorical], measured: Mapping[str, list[str]]
) -> dict[str, Categorical]:
    """As in the service, an item's own group wins, and one that has none gets the measured one."""
    groups = {name: Categorical.of(cells) for name, cells in measured.items()}
    for name, column in given.items():
        groups[name] = overlay_equal_groups(groups[name], column) if name in groups else column
    return groups


def predictions(engine: "Engine", examples: Examples) -> PredictionLog:
    """What the served engine says of each item, with its label and its groups."""
    scores = np.empty((len(examples), len(examples.classes)), np.float32)
    predicted = np.empty(len(examples), np.int32)
    for start in range(0, len(examples), BATCH):
        rows = slice(start, start + BATCH)
        scores[rows], predicted[rows] = engine.predict(list(examples.arrays[rows]))
    return examples.log(scores, predicted)
