"""What the gate asks of a model's predictions, alone and beside its predecessor's."""

from collections.abc import Iterator

import numpy as np

from evenhand.core.categorical import MISSING
from evenhand.core.metrics import Figures, Performance, figures
from evenhand.core.names import class_key
from evenhand.core.prediction_log import UNKNOWN, PredictionLog
from evenhand.monitoring.detection.concentration import describe_collapse
from evenhand.training.evaluation.paired_bootstrap import paired_bootstrap
from evenhand.training.evaluation.result import Scores
from evenhand.training.evaluation.verdict import Comparison

IGNORED_BELOW = 0.05
MIN_OF_A_CLASS = 10
MIN_UNFOUND, MANY = 3, 200
"""Never predicting a class counts from this many items of it, or this many in all."""
MIN_IN_A_GROUP = 30
ALPHA = 0.05
"""The chance of refusing a model that is as good as its predecessor, over all comparisons."""


def faults(log: PredictionLog) -> Iterator[str]:
    """Why these predictions may not be released, whatever came before them."""
    if sentence := describe_collapse(log):
        yield f"It is collapsed. {sentence}"
    floor = min(IGNORED_BELOW, 0.5 / len(log.classes))
    for name, of_class in figures(log).classes.items():
        if not (recall := of_class.recall):
            continue
        if of_class.precision is None and (recall.rows >= MIN_UNFOUND or len(log) >= MANY):
            yield f"It ignores {name}: it never predicts it, and so misses all {recall.rows:,}."
        elif recall.rows >= MIN_OF_A_CLASS and recall.estimate < floor:
            found = round(recall.estimate * recall.rows)
            yield f"It ignores {name}: it finds {found:,} of {recall.rows:,}."


def compare(ours: PredictionLog, theirs: PredictionLog) -> list[Comparison]:
    """Both models on the same rows. Only the figures that decide get a `paired_bootstrap`."""
    assert ours.label is not None
    new, old = figures(ours), figures(theirs)
    scores, before = Scores.of(new), Scores.of(old)
    attributes = {name: large for name in ours.groups if len(large := _large(new, name)) > 1}
    alpha = ALPHA / (2 + len(attributes))
    deciding = [
        Comparison(
            figure="balanced accuracy",
            value=scores.balanced_accuracy,
            against=before.balanced_accuracy,
            noise=paired_bootstrap(ours, theirs, ours.label, np.mean, alpha=alpha),
        ),
        Comparison(
            figure="worst-class recall",
            value=min(scores.recall.values()),
            against=min(before.recall.values()),
            noise=paired_bootstrap(ours, theirs, ours.label, np.min, alpha=alpha),
            worst=scores.worst_class,
        ),
    ]
    for attribute, large in attributes.items():
        now, then = ({g: f.attributes[attribute].groups[g] for g in large} for f in (new, old))
        accuracy = {group: Scores.of(now[group]).accuracy for group in large}
        column = ours.groups[attribute]
        names = (*column.values, UNKNOWN)
        codes = [large.index(name) if name in large else MISSING for name in names]
        cells = np.array(codes, np.int32)[column.codes]
        # Rebalancing trades the common classes' accuracy for the rare ones' in every group. A
        # group that does no worse at an even class mix has been rebalanced, not wronged.
        worst = min(accuracy, key=accuracy.__getitem__)
        rebalanced = _balanced(now[worst]) >= _balanced(then[worst])
        deciding.append(
            Comparison(
                figure=f"worst-group accuracy by {attribute}",
                value=accuracy[worst],
                against=min(Scores.of(group).accuracy for group in then.values()),
                noise=None
                if rebalanced
                else paired_bootstrap(ours, theirs, cells, np.min, alpha=alpha),
                worst=worst,
            )
        )
    old_recall = {class_key(name): recall for name, recall in before.recall.items()}
    return [
        *deciding,
        Comparison(figure="accuracy", value=scores.accuracy, against=before.accuracy),
        *(
            Comparison(
                figure=f"recall of {name}", value=recall, against=old_recall[class_key(name)]
            )
            for name, recall in scores.recall.items()
        ),
    ]


def _large(figures: Figures, attribute: str) -> list[str]:
    groups = figures.attributes[attribute].groups
    return [name for name, group in groups.items() if group.labels >= MIN_IN_A_GROUP]


def _balanced(group: Performance) -> float:
    return Scores.of(group).balanced_accuracy
