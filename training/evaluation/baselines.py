"""Simple models that a deep network should beat.

Both weight the classes equally. They see pictures and spectrograms shrunk to at most 24 cells a
side, and texts as the words and pairs of words that they hold.
"""

import warnings
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from evenhand.core.metrics import figures
from evenhand.service.inputs.text import BUCKETS
from evenhand.training.data.examples import BATCH, Examples
from evenhand.training.evaluation.result import ScoreSummary

SIDE = 24
TREE_TERMS = 2_000
TREE_CELLS = 65_536
"""Leaves times classes in a tree, which bounds the forest's memory."""


def baselines(train: Examples, test: Examples) -> dict[str, ScoreSummary]:
    if len(np.unique(train.labels)) < 2:
        return {}
    linear = OneVsRestClassifier(LogisticRegression(class_weight="balanced", max_iter=100))
    leaves = max(TREE_CELLS // len(train.classes), 2 * len(train.classes))
    trees = ExtraTreesClassifier(
        class_weight="balanced",
        min_samples_leaf=3,
        max_leaf_nodes=leaves,
        n_jobs=-1,
        random_state=0,
    )
    if train.arrays.ndim == 2:
        known, held_out = _term_matrix(train), _term_matrix(test)
        counts = known.getnnz(axis=0)
        order = np.argsort(-counts, kind="stable")
        repeated, commonest = order[: max((counts > 1).sum(), 1)], order[:TREE_TERMS]
        runs = {
            "logistic regression": (linear, known[:, repeated], held_out[:, repeated]),
            "extra trees": (trees, known[:, commonest], held_out[:, commonest]),
        }
    else:
        cells = _pooled_pixels(train), _pooled_pixels(test)
        runs = {
            "logistic regression": (make_pipeline(StandardScaler(), linear), *cells),
            "extra trees": (trees, *cells),
        }
    results = {}
    for name, (model, known, held_out) in runs.items():
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(known, train.labels)
        scores = np.zeros((len(test), len(test.classes)), np.float32)
        scores[np.arange(len(test)), model.predict(held_out)] = 1
        results[name] = ScoreSummary.of(figures(test.log(scores)))
    return results


def _pooled_pixels(examples: Examples) -> Any:
    """Means over blocks of pixels, one row an item."""
    blocks = []
    for start in range(0, len(examples), BATCH):
        block = examples.arrays[start : start + BATCH].astype(np.float32)
        for axis in (1, 2):
            length = block.shape[axis]
            edges = np.linspace(0, length, min(SIDE, length), endpoint=False).astype(int)
            block = np.add.reduceat(block, edges, axis)
        blocks.append(block.reshape(len(block), -1))
    return np.concatenate(blocks)


def _term_matrix(examples: Examples) -> Any:
    rows, places = np.nonzero(examples.arrays)
    cells = (np.ones(len(rows), np.float32), (rows, examples.arrays[rows, places]))
    return csr_matrix(cells, shape=(len(examples), BUCKETS))
