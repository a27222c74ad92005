"""Refits a network's last layer on fixed features, as a multinomial logistic regression."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax

from evenhand.training.backend import keras
from evenhand.training.models.building import logits_of

RIDGE = 0.03
"""The L2 penalty on the kernel's change, for features whose mean variance is 1."""
MAX_ITERATIONS = 60
CHUNK_ROWS = 1024
"""Rows copied at a time: large pictures may not fit in memory twice."""


def can_refit(network: Any) -> bool:
    """Whether its logits come from a trainable, linear Dense layer with a bias."""
    last = network.layers[-1]
    return bool(
        type(last) is keras.layers.Dense
        and last.output is network.outputs[0]
        and last.trainable
        and last.use_bias
        and last.activation is keras.activations.linear
    )


def refit_last_layer(
    network: Any,
    arrays: NDArray[Any],
    rows: NDArray[np.intp],
    *,
    labels: NDArray[np.int32],
    weights: NDArray[np.floating],
    offsets: NDArray[np.floating],
) -> None:
    """Minimise the weighted cross-entropy of `arrays[rows]`, with `offsets` added to the logits.

    `labels`, `weights` and `offsets` have an entry for each of `rows`.

    The penalty pulls the layer towards its fitted weights and not towards zero, so it keeps what
    augmentation and teachers taught it.
    """
    last = network.layers[-1]
    kernel, bias = last.get_weights()
    body = keras.Model(network.inputs[0], last.input)
    chunks = np.split(rows, range(CHUNK_ROWS, len(rows), CHUNK_ROWS))
    features = np.concatenate([logits_of(body, arrays[chunk]) for chunk in chunks], dtype=float)
    start = features @ kernel + bias + offsets
    centre, scale = features.mean(axis=0), np.sqrt(features.var(axis=0).mean()) or 1.0
    features = (features - centre) / scale
    shares, truth = weights / weights.sum(), (np.arange(len(labels)), labels)

    def loss_and_gradient(flat: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        change = flat.reshape(-1, len(bias))
        log_scores = log_softmax(start + features @ change[:-1] + change[-1], axis=1)
        residuals = np.exp(log_scores)
        residuals[truth] -= 1
        residuals *= shares[:, None]
        gradient = np.vstack([features.T @ residuals + RIDGE * change[:-1], residuals.sum(axis=0)])
        return RIDGE / 2 * np.sum(change[:-1] ** 2) - shares @ log_scores[truth], gradient.ravel()

    change = minimize(
        loss_and_gradient,
        np.zeros(kernel.size + bias.size),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": MAX_ITERATIONS},
    ).x.reshape(-1, len(bias))
    step = change[:-1] / scale
    last.set_weights([kernel + step, bias + change[-1] - centre @ step])
