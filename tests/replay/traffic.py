"""A made-up model's predictions, as rows of the log format."""

import numpy as np

from evenhand.core.tables import write_csv


def traffic(rows, *, seed, classes=("cat", "dog", "fox"), stuck=None, **columns):
    """With `stuck`, it predicts that class whatever the truth is."""
    random = np.random.default_rng(seed)
    truth = random.integers(len(classes), size=rows)
    favoured = truth if stuck is None else np.full(rows, classes.index(stuck))
    lead = (2 if stuck is None else 9) * np.eye(len(classes))[favoured]
    odds = np.exp(random.normal(size=lead.shape) + lead)
    scores = (odds / odds.sum(axis=1, keepdims=True)).round(5).tolist()
    names = [f"score_{name}" for name in classes]
    return [
        {"label": classes[code], **dict(zip(names, row, strict=True)), **columns}
        for code, row in zip(truth, scores, strict=True)
    ]


def as_csv(rows):
    names = list(dict.fromkeys(name for row in rows for name in row))
    return b"".join(write_csv(names, ([row.get(name) for name in names] for row in rows)))
