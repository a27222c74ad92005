"""The served network on each engine that a peer uses, on one thread, as Evenhand runs its own.

Peers share Evenhand's decoder, which is quicker than the usual Pillow call.
"""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np

from evenhand.service.inputs.decoders import decoder_for
from evenhand.service.model.artefact import Artefact

ONNX_FILE = "network.onnx"


def classifier(engine: str) -> Callable[[list[bytes]], list[dict]]:
    artefact = Artefact.open(Path(os.environ["BENCHMARK_MODEL"]))
    spec, classes = artefact.manifest.input, artefact.manifest.classes
    scores = {"tensorflow": _tensorflow, "onnx": _onnx, "litert": _litert}[engine](artefact)
    scores(np.zeros((1, *spec.shape), spec.dtype))

    def classify(files: list[bytes]) -> list[dict]:
        rows, predicted = scores(np.stack([decoder_for(spec).decode(file).array for file in files]))
        return [
            {"label": classes[best], "scores": dict(zip(classes, row, strict=True))}
            for best, row in zip(predicted.tolist(), rows.tolist(), strict=True)
        ]

    return classify


def traced(artefact: Artefact):
    import keras
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    network = keras.saving.load_model(artefact.network_file, compile=False)
    spec = artefact.manifest.input
    signature = [tf.TensorSpec((None, *spec.shape), spec.dtype, name="input")]

    @tf.function(input_signature=signature)
    def scores(batch):
        logits = network(tf.cast(batch, network.inputs[0].dtype), training=False)
        centred = logits - tf.reduce_mean(logits, axis=1, keepdims=True)
        calibration = artefact.manifest.calibration
        scales = np.array(calibration.scales or 1, np.float32) / calibration.temperature
        calibrated = centred * scales + np.array(calibration.biases or 0, np.float32)
        return tf.nn.softmax(calibrated), tf.argmax(logits, axis=1)

    return scores, signature


def _tensorflow(artefact: Artefact):
    scores, _ = traced(artefact)
    return lambda batch: [part.numpy() for part in scores(batch)]


def _onnx(artefact: Artefact):
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(artefact.folder / ONNX_FILE, options)
    return lambda batch: session.run(None, {"input": batch})


def _litert(artefact: Artefact):
    from evenhand.service.model.engine import Engine

    return Engine(artefact).predict
