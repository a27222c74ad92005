"""However a user's net turns logits into probabilities, it gets one softmax and not two."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, softmax

from evenhand.service.inputs.kinds import ImageInput
from evenhand.service.model.artefact import NETWORK_FILE
from evenhand.training.backend import keras
from evenhand.training.models.building import build, load_network, logits_of
from evenhand.training.models.logits import without_softmax
from evenhand.training.models.registry import find_net

layers, ops = keras.layers, keras.ops
SPEC = ImageInput(height=16, width=16)
PICTURES = np.random.default_rng(0).uniform(0, 255, (5, *SPEC.shape)).astype(np.float32)


def dense(features, **options):
    return layers.Dense(3, **options)(features)


def nested(*steps):
    return keras.Sequential(list(steps))


def as_convolution(features):
    scores = layers.Conv2D(3, 1, activation="softmax")(layers.Reshape((1, 1, -1))(features))
    return layers.Flatten()(scores)


def written_out(features):
    odds = ops.exp(dense(features))
    return odds / ops.sum(odds, axis=1, keepdims=True)


ONE_SOFTMAX = {
    "operation": lambda x: ops.softmax(dense(x)),
    "activation": lambda x: keras.activations.softmax(dense(x)),
    "nested": lambda x: nested(layers.Dense(3), layers.Softmax())(x),
    "nested alone": lambda x: nested(layers.Softmax())(dense(x)),
    "nested twice": lambda x: nested(nested(layers.Dense(3), layers.Softmax()))(x),
    "nested dense": lambda x: nested(layers.Dense(3, activation="softmax"))(x),
    "then dropout": lambda x: layers.Dropout(0.5)(dense(x, activation="softmax")),
    "then a cast": lambda x: ops.cast(ops.softmax(dense(x)), "float32"),
    "from logarithms": lambda x: ops.exp(ops.log_softmax(dense(x))),
    "with a temperature": lambda x: ops.softmax(dense(x) / 2),
    "convolution": as_convolution,
}
NO_ONE_SOFTMAX = {
    "written out": written_out,
    "ensemble": lambda x: layers.Average()([dense(x, activation="softmax") for _ in range(2)]),
}


def network_with(ending):
    pixels = keras.Input(SPEC.shape)
    return keras.Model(pixels, ending(layers.Flatten()(layers.Rescaling(1 / 255)(pixels))))


def built(network):
    return build(replace(find_net("fc", "image"), build=lambda *_: network), SPEC, 3)


@pytest.mark.parametrize("name", ONE_SOFTMAX | NO_ONE_SOFTMAX)
def test_the_softmax_of_the_stored_logits_is_the_nets_own_output(name, tmp_path):
    network = network_with((ONE_SOFTMAX | NO_ONE_SOFTMAX)[name])
    own = np.asarray(network(PICTURES))
    built(network).save(tmp_path / NETWORK_FILE)
    logits = np.asarray(load_network(tmp_path)(PICTURES))
    assert softmax(logits, axis=1) == pytest.approx(own, abs=1e-5)
    by_logarithm = np.allclose(np.exp(logits).sum(axis=1), 1)
    assert by_logarithm == (name in NO_ONE_SOFTMAX)


@pytest.mark.parametrize(
    "ending",
    [
        dense,
        lambda x: dense(x, kernel_initializer="zeros"),
        lambda x: dense(x, activation="relu"),
        lambda x: dense(dense(x, activation="softmax")),
        lambda x: layers.BatchNormalization()(dense(x)),
    ],
)
def test_a_net_that_gives_logits_is_left_alone(ending):
    network = network_with(ending)
    own = np.asarray(network(PICTURES))
    assert built(network) is network
    assert np.array_equal(network(PICTURES), own)


def test_a_sigmoid_operation_is_taken_off():
    network = network_with(lambda x: ops.sigmoid(layers.Dense(1)(x)))
    own = np.asarray(network(PICTURES))
    assert expit(logits_of(without_softmax(network), PICTURES)) == pytest.approx(own, abs=1e-5)


def test_a_softmax_in_bfloat16_is_taken_off():
    logits = layers.Dense(3)
    network = network_with(lambda x: layers.Softmax(dtype="mixed_bfloat16")(logits(x)))
    assert built(network).layers[-1] is logits
