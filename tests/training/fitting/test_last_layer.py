from types import SimpleNamespace

import numpy as np
import pytest

from evenhand.service.inputs.kinds import ImageInput, SpeechInput, TextInput
from evenhand.training.backend import keras
from evenhand.training.fitting import debiasing
from evenhand.training.fitting.balancing import balance
from evenhand.training.fitting.last_layer import can_refit
from evenhand.training.models.building import build, logits_of
from evenhand.training.models.net import Net
from evenhand.training.models.registry import find_net

layers = keras.layers
PICTURE = ImageInput(height=16, width=16)


def points(counts, seed=0):
    """`counts[group][class]` rows of two features: a noisy sign of the class, and the group."""
    groups, labels = np.divmod(np.repeat(np.arange(4), np.ravel(counts)), 2)
    signal = np.random.default_rng(seed).normal(2 * labels - 1)
    arrays = np.stack([signal, groups], axis=1).astype(np.float32)
    return SimpleNamespace(classes=("no", "yes"), arrays=arrays, labels=labels), groups


def refitted(train, groups, method="logit"):
    network = keras.Sequential([keras.Input((2,)), layers.Dense(2, kernel_initializer="zeros")])
    debiasing.refit(network, train, groups, balance(train.labels, 2, method=method, seed=0))
    return network


def share_of_yes(network, counts):
    return logits_of(network, points(counts, seed=1)[0].arrays).argmax(axis=1).mean()


def test_the_refit_does_not_infer_the_class_from_the_group():
    network = refitted(*points([[1000, 1000], [1000, 50]]))
    assert share_of_yes(network, [[1000, 1000], [0, 0]]) == pytest.approx(0.5, abs=0.05)
    assert share_of_yes(network, [[0, 0], [1000, 1000]]) == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("max_rows", [30_000, 600])
@pytest.mark.parametrize("method", ["none", "trim", "oversample", "weights", "logit"])
def test_the_refit_keeps_the_class_balance_that_was_asked_for(monkeypatch, method, max_rows):
    monkeypatch.setattr(debiasing, "MAX_REFIT_ROWS", max_rows)
    network = refitted(*points([[1800, 200], [1800, 200]]), method)
    expected = 0.2 if method == "none" else 0.5
    assert share_of_yes(network, [[1000, 1000]] * 2) == pytest.approx(expected, abs=0.07)


def test_features_that_never_vary_leave_finite_weights():
    train, groups = points([[5, 5], [5, 0]])
    train.arrays[:] = 0
    assert all(np.isfinite(one).all() for one in refitted(train, groups).get_weights())


@pytest.mark.parametrize("spec", [ImageInput(), SpeechInput(), TextInput()], ids=lambda s: s.kind)
def test_the_default_nets_are_refitted_but_for_the_linear_one(spec):
    assert can_refit(build(find_net(None, spec.kind), spec, 3)) == (spec.kind != "text")


def scaled(shape, classes):
    pixels = keras.Input(shape)
    return keras.Model(pixels, 2 * layers.Dense(classes)(layers.Flatten()(pixels)))


def ending(*steps, **options):
    return lambda shape, classes: keras.Sequential(
        [layers.Flatten(), layers.Dense(classes, **options), *(step() for step in steps)]
    )


@pytest.mark.parametrize(
    ("builder", "expected"),
    [
        (ending(), True),
        (ending(activation="softmax"), True),
        (ending(layers.Softmax), True),
        (ending(activation="tanh"), False),
        (ending(use_bias=False), False),
        (ending(trainable=False), False),
        (ending(layers.BatchNormalization), False),
        (scaled, False),
    ],
)
def test_a_users_net_is_refitted_if_its_logits_come_from_a_dense_layer(builder, expected):
    network = build(Net(builder), PICTURE, 2)
    assert can_refit(network) == expected
    if expected:
        train, groups = points([[10, 10], [10, 10]])
        train.arrays = np.broadcast_to(train.labels[:, None, None, None], (40, *PICTURE.shape))
        debiasing.refit(network, train, groups, balance(train.labels, 2, method="logit", seed=0))
        assert (logits_of(network, train.arrays).argmax(axis=1) == train.labels).all()
