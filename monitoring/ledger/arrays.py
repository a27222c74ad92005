"""Named arrays as the bytes of an `.npz` file. Equal arrays give equal bytes."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenhand.core.prediction_log import PredictionLog, from_arrays, to_arrays


def pack_arrays(arrays: Mapping[str, NDArray[Any]]) -> bytes:
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **arrays)
    return file.getvalue()


def unpack_arrays(data: bytes) -> dict[str, NDArray[Any]]:
    with np.load(io.BytesIO(data)) as arrays:
        return dict(arrays)


def pack_log(log: PredictionLog) -> bytes:
    return pack_arrays(to_arrays(log))


def unpack_log(data: bytes) -> PredictionLog:
    return from_arrays(unpack_arrays(data))
