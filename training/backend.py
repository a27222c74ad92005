"""Keras without its backend's start-up noise, and the device that it will fit on.

Import `keras` from here. `KERAS_BACKEND` chooses TensorFlow (the default), JAX or PyTorch.
"""

import importlib.util
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

from evenhand.core.errors import BadInput
from evenhand.core.suppress_stderr import suppress_stderr

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
with suppress_stderr():
    import keras

    if importlib.util.find_spec("tensorflow"):  # Keras imports it later, whatever the backend.
        importlib.import_module("tensorflow").get_logger().setLevel(logging.ERROR)

__all__ = ["Device", "choose_device", "keras"]

FIRST_WITH_BFLOAT16 = 8


@dataclass(frozen=True, slots=True)
class Device:
    """The processor that a fit runs on, and the Keras dtype policy that it computes in."""

    name: str = "CPU"
    policy: str = "float32"

    @property
    def is_gpu(self) -> bool:
        return self.name != "CPU"

    def __str__(self) -> str:
        return f"{self.name}, {keras.backend.backend()}, {self.policy}"

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Layers made inside this lie on the device and compute in its precision."""
        before = keras.config.dtype_policy()
        keras.config.set_dtype_policy(self.policy)
        try:
            # Not "cpu:0", to which PyTorch copies each variable, and so loses it as a parameter.
            with nullcontext() if self.is_gpu else keras.device("cpu"):
                yield
        finally:
            keras.config.set_dtype_policy(before)


def choose_device(asked: str) -> Device:
    """`auto` takes a GPU if there is one; `gpu` fails rather than fall back to the CPU."""
    if asked == "cpu-bfloat16":
        return Device(policy="mixed_bfloat16")
    with suppress_stderr():
        gpu = None if asked == "cpu" else _first_gpu()
    if gpu is None:
        if asked == "gpu":
            raise BadInput(
                f"--device gpu: Keras's {keras.backend.backend()} backend finds no CUDA GPU. "
                'TensorFlow needs an NVIDIA driver and `pip install ".[gpu]"`'
            )
        return Device()
    name, generation = gpu
    return Device(name, "mixed_bfloat16" if generation >= FIRST_WITH_BFLOAT16 else "mixed_float16")


def _first_gpu() -> tuple[str, int] | None:
    """Its name, and the major number of its compute capability."""
    backend = keras.backend.backend()
    library = importlib.import_module(backend)
    if backend == "tensorflow" and (gpus := library.config.list_physical_devices("GPU")):
        details = library.config.experimental.get_device_details(gpus[0])
        return details.get("device_name", "GPU"), details.get("compute_capability", (0,))[0]
    if backend == "jax" and library.default_backend() == "gpu":
        gpu = library.devices()[0]
        return gpu.device_kind, int(gpu.compute_capability.partition(".")[0])
    if backend == "torch" and library.cuda.is_available():
        return library.cuda.get_device_name(), library.cuda.get_device_capability()[0]
    return None
