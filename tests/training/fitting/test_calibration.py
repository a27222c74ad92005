"""Confidence must be true for each predicted class, whatever balancing did to the logits."""

import numpy as np
import pytest
from scipy.special import softmax

from evenhand.training.export.calibration import calibrate


def balanced_logits(shares, rows, seed):
    """Those of the best network for equal classes, on data whose classes are not."""
    random, classes = np.random.default_rng(seed), len(shares)
    labels = random.choice(classes, rows, p=shares).astype(np.int32)
    points = 1.2 * np.eye(classes)[labels] + random.standard_normal((rows, classes))
    return (2.5 * points).astype(np.float32), labels


def scores_of(calibration, logits):
    centred = logits - logits.mean(axis=1, keepdims=True)
    return softmax(centred * calibration.scales / calibration.temperature + calibration.biases, 1)


@pytest.mark.parametrize("shares", [(0.9, 0.1), (0.5, 0.5), (0.7, 0.2, 0.07, 0.03)])
def test_each_predicted_classes_confidence_is_its_precision(shares):
    calibration = calibrate(*balanced_logits(shares, 5000, seed=0))
    logits, labels = balanced_logits(shares, 50_000, seed=1)
    scores, predicted = scores_of(calibration, logits), logits.argmax(axis=1)
    for code in range(len(shares)):
        own = predicted == code
        assert scores[own, code].mean() == pytest.approx((labels[own] == code).mean(), abs=0.025)


def test_a_class_that_validation_lacks_is_left_alone():
    calibration = calibrate(*balanced_logits((0.8, 0.2, 0), 500, seed=0))
    assert (calibration.scales[2], calibration.biases[2]) == (1, 0)


def test_a_small_set_without_mistakes_gives_no_certainty():
    labels = np.arange(10, dtype=np.int32) % 2
    logits = 9 * np.eye(2, dtype=np.float32)[labels]
    assert scores_of(calibrate(logits, labels), logits).max() < 0.99
