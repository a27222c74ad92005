"""Converts a Keras network to a LiteRT file that takes the decoder's array as it is."""

import multiprocessing
import os
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from evenhand.core.errors import BadInput
from evenhand.core.suppress_stderr import suppress_stderr
from evenhand.service.inputs.kinds import InputSpec


def convert(folder: Path, spec: InputSpec, samples: NDArray[Any] | None = None) -> bytes:
    """The folder's network in float; or in int8, with each layer's range measured on `samples`."""
    from evenhand.training.backend import keras

    if keras.backend.backend() == "tensorflow":
        return _convert(folder, spec, samples)
    # Only TensorFlow converts, and a process cannot change its backend.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as other_process:
        return other_process.submit(_convert_in_tensorflow, folder, spec, samples).result()


def _convert_in_tensorflow(folder: Path, spec: InputSpec, samples: NDArray[Any] | None) -> bytes:
    os.environ.update(KERAS_BACKEND="tensorflow", CUDA_VISIBLE_DEVICES="")
    return _convert(folder, spec, samples)


def _convert(folder: Path, spec: InputSpec, samples: NDArray[Any] | None) -> bytes:
    from evenhand.training.models.building import load_network, short_reason

    network = load_network(folder)

    import tensorflow as tf

    from evenhand.training.tensorflow_internals import freeze_variables, unsupported_ops

    def serve(arrays: Any) -> Any:
        return network(tf.cast(arrays, network.inputs[0].dtype), training=False)

    with suppress_stderr(), warnings.catch_warnings(action="ignore"):
        signature = tf.TensorSpec((1, *spec.shape), spec.dtype)
        traced = tf.function(serve, autograph=False).get_concrete_function(signature)
        frozen = freeze_variables(traced)
        converter = tf.lite.TFLiteConverter.from_concrete_functions([frozen])
        if samples is not None:
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
            converter.representative_dataset = lambda: ([sample[None]] for sample in samples)
        try:
            return bytes(converter.convert())
        except Exception as error:  # TensorFlow's ConverterError is not public.
            lacking = unsupported_ops(error)
            why = f"it has no {', '.join(lacking)}" if lacking else short_reason(error)
            raise BadInput(f"LiteRT cannot run this network: {why}") from None
