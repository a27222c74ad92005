"""What Keras and TensorFlow do not document: each hook still works, and one module uses it."""

import re
import threading
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import tensorflow as tf

from evenhand.core.errors import BadInput
from evenhand.service.inputs.kinds import ImageInput
from evenhand.service.model.artefact import NETWORK_FILE
from evenhand.training import keras_internals, tensorflow_internals
from evenhand.training.backend import keras
from evenhand.training.export.litert import convert
from evenhand.training.keras_internals import KernelMuon

ROOT = Path(__file__).parents[2]
KERAS_PRIVATE = (
    r"keras\.src|keras(\.\w+)*\._[a-z]|optimizers\.Muon|_should_use_adamw|_muon_update_step"
    r"|zeropower_via|async_safe|\.call = |\.activation = |(seed|generator)\.state\b"
)
TENSORFLOW_PRIVATE = (
    r"tensorflow\.(python|core|lite\.python)|\b(tf|tensorflow)(\.\w+)*\._(_internal|[a-z])"
    r"|op is neither"
)


@pytest.mark.parametrize(
    ("pattern", "module"),
    [(KERAS_PRIVATE, "keras_internals.py"), (TENSORFLOW_PRIVATE, "tensorflow_internals.py")],
    ids=["keras", "tensorflow"],
)
def test_one_module_uses_each_librarys_private_api(pattern, module):
    folders = ("evenhand", "monitoring", "service", "training")
    files = {file.resolve() for folder in folders for file in (ROOT / folder).rglob("*.py")}
    users = [file for file in files if re.search(pattern, file.read_text())]
    assert users == [(ROOT / "training" / module).resolve()]


@pytest.mark.parametrize("hook", ["_should_use_adamw", "_muon_update_step"])
def test_muon_calls_the_methods_that_are_overridden(hook):
    assert hook in vars(keras.optimizers.Muon)
    kernel = keras.Variable(np.zeros((3, 3, 2, 4), np.float32))
    with patch.object(
        KernelMuon, hook, autospec=True, side_effect=getattr(KernelMuon, hook)
    ) as spy:
        KernelMuon().apply([keras.ops.ones(kernel.shape)], [kernel])
    assert spy.called
    assert (kernel.numpy() < 0).all()


def test_a_fit_goes_through_the_replaced_call_of_batch_norm():
    network = keras.Sequential([keras.Input((2, 2, 1)), keras.layers.BatchNormalization()])
    keras_internals.fuse_batch_norm(network.layers)
    step = tf.function(lambda batch: network(batch, training=True))
    graph = step.get_concrete_function(tf.zeros((4, 2, 2, 1))).graph
    assert any(op.type.startswith("FusedBatchNorm") for op in graph.get_operations())


def test_batch_hooks_run_in_another_thread_where_the_backend_allows(monkeypatch):
    monkeypatch.setattr("keras.src.backend.IS_THREAD_SAFE", True)  # as JAX and PyTorch say
    threads = []

    class Listener(keras_internals.AsyncCallback):
        def on_train_batch_end(self, batch, logs=None):
            threads.append(threading.current_thread())

    network = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    network.compile("sgd", "mse")
    network.fit(np.ones((2, 1)), np.ones((2, 1)), verbose=0, callbacks=[Listener()])
    assert threads and threading.current_thread() not in threads


def test_a_generator_repeats_itself_from_its_saved_state():
    generator = keras.random.SeedGenerator(0)
    state = keras_internals.seed_state(generator)
    saved, first = state.numpy(), keras.random.normal((3,), seed=generator)
    state.assign(saved)
    assert np.array_equal(first, keras.random.normal((3,), seed=generator))


def test_a_symbolic_tensor_leads_back_to_the_call_that_gave_it():
    inputs, shared = keras.Input((2,)), keras.layers.ReLU()
    first = shared(inputs)
    operation, (source,) = keras_internals.producer(shared(first))
    assert operation is shared and source is first
    assert keras_internals.producer(inputs)[1] == []


def test_a_removed_activation_is_neither_run_nor_saved():
    layer = keras.layers.Activation("softmax")
    keras_internals.remove_activation(layer)
    assert np.asarray(layer(np.array([[-1.0, 2.0]]))).tolist() == [[-1, 2]]
    assert layer.get_config()["activation"] == "linear"


def test_freezing_turns_variables_into_constants():
    weight = keras.Variable(3.0)
    traced = tf.function(lambda x: x * weight).get_concrete_function(tf.constant(1.0))
    frozen = tensorflow_internals.freeze_variables(traced)
    weight.assign(5.0)
    assert float(tf.nest.flatten(frozen(tf.constant(2.0)))[0]) == 6


def test_the_converters_error_still_names_the_operation_that_litert_lacks(tmp_path):
    pixels = keras.Input((4, 4, 1))
    keras.Model(pixels, keras.ops.arcsinh(pixels)).save(tmp_path / NETWORK_FILE)
    with pytest.raises(BadInput, match="it has no Asinh"):
        convert(tmp_path, ImageInput(height=4, width=4))
