"""The arithmetic of a fit: balancing, the loss, augmentation, selection and calibration."""

from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax

from evenhand.core.categorical import Categorical
from evenhand.core.prediction_log import PredictionLog
from evenhand.service.inputs.kinds import ImageInput
from evenhand.training.backend import Device, keras
from evenhand.training.export.calibration import calibrate
from evenhand.training.export.quantisation import int8_degradation
from evenhand.training.fitting.balancing import balance
from evenhand.training.fitting.checkpoint import select_round
from evenhand.training.fitting.optimisers import optimiser
from evenhand.training.fitting.training_model import TrainingModel
from evenhand.training.keras_internals import fuse_batch_norm
from evenhand.training.models.building import build
from evenhand.training.models.image_augmentation import augment_images
from evenhand.training.models.registry import NET_NAMES, find_net
from evenhand.training.recipe import Recipe, TrainingSchedule

LABELS = np.repeat(np.arange(3, dtype=np.int32), (700, 250, 50))


@pytest.mark.parametrize(
    ("method", "counts", "distinct"),
    [
        ("none", [700, 250, 50], 1000),
        ("trim", [250, 250, 50], 550),
        ("oversample", [334, 334, 334], 334 + 250 + 50),
    ],
)
def test_what_an_epoch_holds(method, counts, distinct):
    rows = balance(LABELS, 3, method=method, seed=0).epoch(0, seed=0)
    assert np.bincount(LABELS[rows]).tolist() == counts
    assert len(set(rows)) == distinct


@given(size=st.integers(1, 2500), skip=st.integers(0, 12))
@settings(max_examples=30, derandomize=True, deadline=None)
def test_batches_after_a_skip_are_those_of_an_unbroken_run(size, skip):
    balancing = balance(LABELS, 3, method="oversample", seed=0)
    unbroken = list(islice(balancing.batches(size, seed=1), skip, skip + 3))
    assert np.array_equal(unbroken, list(islice(balancing.batches(size, seed=1, skip=skip), 3)))


@pytest.mark.parametrize(
    ("method", "strength", "shares"),
    [
        ("none", 1, [0.7, 0.25, 0.05]),
        ("trim", 1, [5 / 11, 5 / 11, 1 / 11]),
        ("oversample", 1, [1 / 3] * 3),
        ("weights", 1, [1 / 3] * 3),
        ("logit", 1, [1 / 3] * 3),
        ("logit", 0.5, [0.536, 0.320, 0.143]),  # in proportion to the roots of the counts
    ],
)
def test_what_a_network_learns_to_say_when_the_input_tells_nothing(method, strength, shares):
    balancing = balance(LABELS, 3, method=method, seed=0, strength=strength)
    network = keras.Sequential([keras.Input((1,)), keras.layers.Dense(3)])
    model = TrainingModel(network, recipe=Recipe(smoothing=0.1), balancing=balancing, augment=None)
    model.compile(optimizer=keras.optimizers.SGD(2.0))
    labels = LABELS[balancing.epoch(0, seed=0)]
    for _ in range(100):
        model.train_on_batch({"arrays": np.zeros((len(labels), 1), np.float32), "labels": labels})
    assert softmax(network.get_weights()[1]) == pytest.approx(shares, abs=0.005)


@pytest.mark.parametrize(("mirror", "share"), [(False, 0.72), (True, 0.5)])
def test_a_student_learns_its_teachers_mean_over_both_views_if_it_may_mirror(mirror, share):
    def net(kernel):
        dense = keras.layers.Dense(2, kernel_initializer=keras.initializers.Constant(kernel))
        return keras.Sequential([keras.Input((1, 2, 1)), keras.layers.Flatten(), dense])

    student, teacher = net(np.zeros((2, 2))), net(2 * np.eye(2))
    teacher.trainable = False
    labels = np.arange(2000, dtype=np.int32) % 2
    model = TrainingModel(
        student,
        recipe=Recipe(mirror=mirror),
        balancing=balance(labels, 2, method="none", seed=0),
        augment=None,
        teachers=[teacher],
    )
    model.compile(optimizer=keras.optimizers.SGD(0.2))
    lit_on_the_left = np.tile(np.array([1, 0], np.uint8).reshape(1, 1, 2, 1), (2000, 1, 1, 1))
    for _ in range(100):
        model.train_on_batch({"arrays": lit_on_the_left, "labels": labels})
    said = softmax(student.predict_on_batch(lit_on_the_left[:1].astype(np.float32))[0])
    assert said[0] == pytest.approx(share, abs=0.05)


def augmented(pictures, **choices):
    return np.asarray(augment_images(pictures, Recipe(**choices), keras.random.SeedGenerator(0)))


@pytest.mark.parametrize(("mirror", "share"), [(None, 0), (False, 0), (True, 0.5)])
def test_pictures_are_mirrored_only_when_asked(mirror, share):
    pictures = np.zeros((400, 20, 30, 1), np.float32)
    pictures[:, :, :15] = 200
    left, right = np.split(augmented(pictures, mirror=mirror), 2, axis=2)
    assert np.mean(left.sum((1, 2, 3)) < right.sum((1, 2, 3))) == pytest.approx(share, rel=0.2)


@pytest.mark.parametrize(
    ("faces", "asked", "mirror"), [(True, None, True), (False, None, False), (True, False, False)]
)
def test_only_faces_are_known_to_be_safe_to_mirror(faces, asked, mirror):
    spec = ImageInput(faces=faces)
    assert Recipe(mirror=asked).resolved("fast", TrainingSchedule(), spec).mirror is mirror


def test_lighting_varies_within_the_range_of_pixels_unless_it_is_off():
    grey = np.full((400, 16, 16, 3), 180, np.float32)
    lit = augmented(grey)
    assert 0 <= lit.min() <= lit.max() == 255
    assert np.percentile(lit.mean((1, 2, 3)), 5) < 130
    assert np.median(augmented(grey, lighting=False), axis=(1, 2, 3)) == pytest.approx(180)


@pytest.mark.parametrize(
    ("name", "convolutions", "dense"),
    [
        ("fast", 12, 1),
        ("large", 13, 1),
        ("fc", 0, 3),
        ("fine", 12, 1),
        ("cnn1", 1, 3),
        ("cnn3", 3, 3),
        ("cnn6", 6, 3),
        ("stereotype", 6, 2),
        ("asl", 3, 3),
    ],
)
def test_each_net_has_its_layers_even_for_the_smallest_pictures(name, convolutions, dense):
    assert name in NET_NAMES["image"]
    network = build(find_net(name, "image"), ImageInput(height=16, width=16), 5)
    kinds = [type(layer).__name__ for layer in network.layers]
    assert (kinds.count("Conv2D"), kinds.count("Dense")) == (convolutions, dense)


def test_a_small_set_gets_smaller_batches_and_more_epochs_unless_told():
    assert Recipe().schedule(TrainingSchedule(), rows=28_709) == TrainingSchedule()
    small = Recipe().schedule(TrainingSchedule(), rows=300)
    assert (small.batch_size, small.epochs) == (16, 80)
    assert Recipe(epochs=2).schedule(TrainingSchedule(), rows=300).epochs == 2


def test_only_float16_scales_its_loss():
    for policy, scaled in (("mixed_float16", True), ("mixed_bfloat16", False), ("float32", False)):
        made = optimiser(TrainingSchedule(), steps=10, device=Device("T4", policy))
        assert isinstance(made, keras.optimizers.LossScaleOptimizer) is scaled


@pytest.mark.parametrize("shape", [(3, 3, 8, 16), (5, 5, 1, 32), (3, 16, 8)])
def test_muon_moves_a_kernel_at_one_pace_in_every_direction(shape):
    random = np.random.default_rng(0)
    lopsided = random.normal(size=shape) * np.geomspace(1, 30, shape[-1])
    kernel = keras.Variable(np.zeros(shape, np.float32))
    made = optimiser(TrainingSchedule(optimiser="muon", learning_rate=1), steps=10, device=Device())
    made.apply([keras.ops.array(lopsided, "float32")], [kernel])
    step = kernel.numpy().reshape(-1, shape[-1])
    paces = np.linalg.svd(step, compute_uv=False)
    assert paces.max() < 2 * paces.min()
    assert np.sqrt(np.mean(step**2)) == pytest.approx(0.2, rel=0.2), "about the size of Adam's step"
    assert np.sum(step * lopsided.reshape(step.shape)) < 0


@pytest.mark.parametrize("options", [{}, {"scale": False}, {"axis": 1}, {"trainable": False}])
def test_fused_batch_norm_fits_as_the_plain_one_does(options):
    random = np.random.default_rng(0)
    pictures, targets = random.normal(3, 2, (2, 64, 6, 6, 4)).astype(np.float32)
    results = []
    for fused in (False, True):
        normalising = keras.layers.BatchNormalization(momentum=0.7, **options)
        scaling = keras.layers.Dense(4, kernel_initializer="identity")
        network = keras.Sequential([keras.Input((6, 6, 4)), scaling, normalising])
        if fused:
            fuse_batch_norm(network.layers)
        network.compile(keras.optimizers.SGD(0.5), "mse")
        for _ in range(3):
            network.train_on_batch(pictures, targets + pictures)
        results.append([*network.get_weights(), network.predict_on_batch(pictures)])
    for plain, fused in zip(*results, strict=True):
        assert fused == pytest.approx(plain, rel=2e-3, abs=1e-3)


@pytest.mark.parametrize(("balanced", "kept"), [((0.5, 0.7, 0.6), 1), ((0.5, 0.605, 0.6), 2)])
def test_weights_are_chosen_on_balanced_accuracy_beyond_noise(balanced, kept):
    rows = zip(balanced, (0.9, 0.1, 0.8), strict=True)
    history = [{"val_balanced_accuracy": b, "val_accuracy": a, "val_noise": 0.01} for b, a in rows]
    assert select_round(history) == kept


def test_calibration_finds_the_temperature_that_drew_the_labels():
    random = np.random.default_rng(0)
    logits = random.normal(0, 5, (20_000, 4))
    labels = (logits / 2.5 + random.gumbel(size=logits.shape)).argmax(axis=1)
    assert calibrate(logits, labels).temperature == pytest.approx(2.5, rel=0.03)


def test_a_few_items_without_a_mistake_do_not_make_scores_certain():
    logits, labels = np.eye(2)[[0, 1] * 5] * 30, np.array([0, 1] * 5)
    assert 0.9 < softmax(logits[0] / calibrate(logits, labels).temperature)[0] < 0.99


def answers(wrong):
    """10,000 items, of which the first 400 are `rare`, and the last 500 of the site `yard`."""
    label = (np.arange(10_000) < 400).astype(np.int32)
    predicted = label.copy()
    predicted[list(wrong)] ^= 1
    sites = {"site": Categorical.of(["hall"] * 9500 + ["yard"] * 500)}
    return PredictionLog(classes=("usual", "rare"), predicted=predicted, label=label, groups=sites)


@pytest.mark.parametrize(
    ("wrong_in_float", "wrong_in_int8", "verdict"),
    [
        ((), (), None),
        ((), range(1000, 1100), None),
        ((), range(1000, 1110), "int8 would cost 1.1 points overall"),
        ((), range(12), None),
        ((), range(20), "int8 would cost 5.0 points for the class 'rare'"),
        (range(100, 160), range(80), None),  # 5 points, but 80 against 60 is noise
        ((), range(9980, 10_000), "int8 would cost 4.0 points for the group site=yard"),
    ],
)
def test_the_int8_rule(wrong_in_float, wrong_in_int8, verdict):
    assert int8_degradation(answers(wrong_in_float), answers(wrong_in_int8)) == verdict
