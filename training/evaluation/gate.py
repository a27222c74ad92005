"""The release gate: checks a model's predictions, alone and against its predecessor's."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
from numpy.typing import NDArray

from evenhand.core.categorical import MISSING
from evenhand.core.errors import BadInput
from evenhand.core.metrics import Figures, Performance, figures
from evenhand.core.names import class_key
from evenhand.core.prediction_log import UNKNOWN, PredictionLog
from evenhand.monitoring.detection.concentration import describe_collapse
from evenhand.service.model.artefact import Artefact
from evenhand.service.model.engine import Engine
from evenhand.training.data.class_names import match_classes
from evenhand.training.data.dataset import Dataset
from evenhand.training.data.examples import decode, predictions
from evenhand.training.evaluation.holdout import Holdout
from evenhand.training.evaluation.paired_bootstrap import paired_bootstrap
from evenhand.training.evaluation.result import ScoreSummary
from evenhand.training.evaluation.verdict import GateComparison, GateVerdict, save_verdict

MIN_RECALL = 0.05
MIN_CLASS_ROWS = 10
NEVER_PREDICTED_CLASS_ROWS, NEVER_PREDICTED_TOTAL_ROWS = 3, 200
"""A class that is never predicted is a fault from this many items of it, or this many in all."""
MIN_GROUP_ROWS = 30
ALPHA = 0.05
"""The chance of refusing a model that is as good as its predecessor, over all comparisons."""


def gate(
    artefact: Artefact,
    dataset: Dataset,
    *,
    against: Artefact | None = None,
    split: str | None = None,
) -> GateVerdict:
    """Judge a model on the held-out items that neither model has seen, and keep the verdict."""
    holdout = Holdout.of(dataset, [artefact, against] if against else [artefact], split=split)
    unseen = holdout.dataset[~holdout.leaked]
    log, rows = _predict(artefact, unseen)
    if not len(log):
        raise BadInput(
            f"the split {holdout.split} of {dataset.source} has nothing to judge by: "
            "every item that can be read was in the training data, or is close to one that was"
        )
    scores = ScoreSummary.of(figures(log))
    reasons = list(refusal_reasons(log))
    notes = list(unseen.notes)
    if leaked := holdout.leaked.sum():
        notes.append(f"Left out {leaked:,} leaked item(s).")
    if refused := len(unseen) - len(log):
        notes.append(f"Left out {refused:,} item(s) that the service would refuse.")
    if absent := [name for name in log.classes if name not in scores.recall]:
        notes.append(f"Not checked, for lack of items: {', '.join(absent)}.")

    comparisons: list[GateComparison] = []
    if against:
        theirs, their_rows = _predict(against, _spelt_as(against, unseen))
        shared = np.isin(rows, their_rows)
        if not shared.any():
            raise BadInput(f"{against.manifest.tag} can score no item of {dataset.source}")
        if not shared.all():
            notes.append(f"Compared on the {shared.sum():,} items that both models can score.")
        theirs = theirs[np.isin(their_rows, rows)]
        comparisons = compare(log[shared], replace(theirs, groups=log[shared].groups))
        reasons += [_behind(row, against) for row in comparisons if row.behind]

    verdict = GateVerdict(
        model=artefact.manifest.tag,
        against=against.manifest.tag if against else None,
        data=dataset.name,
        split=holdout.split,
        time=datetime.now(UTC).replace(microsecond=0),
        passed=not reasons,
        reasons=reasons,
        **dict(scores),
        comparisons=comparisons,
        notes=notes,
    )
    save_verdict(artefact, verdict)
    return verdict


def refusal_reasons(log: PredictionLog) -> Iterator[str]:
    """Why a model with these predictions may not be released, whatever its predecessor."""
    if sentence := describe_collapse(log):
        yield f"It is collapsed. {sentence}"
    floor = min(MIN_RECALL, 0.5 / len(log.classes))
    for name, of_class in figures(log).classes.items():
        if not (recall := of_class.recall):
            continue
        if of_class.precision is None and (
            recall.rows >= NEVER_PREDICTED_CLASS_ROWS or len(log) >= NEVER_PREDICTED_TOTAL_ROWS
        ):
            yield f"It ignores {name}: it never predicts it, and so misses all {recall.rows:,}."
        elif recall.rows >= MIN_CLASS_ROWS and recall.estimate < floor:
            found = round(recall.estimate * recall.rows)
            yield f"It ignores {name}: it finds {found:,} of {recall.rows:,}."


def compare(ours: PredictionLog, theirs: PredictionLog) -> list[GateComparison]:
    """Both models on the same rows. Only the figures that decide get a `paired_bootstrap`."""
    ours, theirs = _merge_equal_classes(ours), _merge_equal_classes(theirs)
    assert ours.label is not None
    new, old = figures(ours), figures(theirs)
    scores, before = ScoreSummary.of(new), ScoreSummary.of(old)
    attributes = {name: large for name in ours.groups if len(large := _large_groups(new, name)) > 1}
    alpha = ALPHA / (2 + len(attributes))
    deciding = [
        GateComparison(
            figure="balanced accuracy",
            value=scores.balanced_accuracy,
            against=before.balanced_accuracy,
            noise=paired_bootstrap(ours, theirs, ours.label, np.mean, alpha=alpha),
        ),
        GateComparison(
            figure="worst-class recall",
            value=min(scores.recall.values()),
            against=min(before.recall.values()),
            noise=paired_bootstrap(ours, theirs, ours.label, np.min, alpha=alpha),
            worst=scores.worst_class,
        ),
    ]
    for attribute, large in attributes.items():
        now, then = ({g: f.attributes[attribute].groups[g] for g in large} for f in (new, old))
        accuracy = {group: ScoreSummary.of(now[group]).accuracy for group in large}
        column = ours.groups[attribute]
        names = (*column.values, UNKNOWN)
        codes = [large.index(name) if name in large else MISSING for name in names]
        cells = np.array(codes, np.int32)[column.codes]
        # Rebalancing trades the common classes' accuracy for the rare ones' in every group. A
        # group that does no worse at an even class mix has only been rebalanced.
        worst = min(accuracy, key=accuracy.__getitem__)
        rebalanced = _balanced(now[worst]) >= _balanced(then[worst])
        deciding.append(
            GateComparison(
                figure=f"worst-group accuracy by {attribute}",
                value=accuracy[worst],
                against=min(ScoreSummary.of(group).accuracy for group in then.values()),
                noise=None
                if rebalanced
                else paired_bootstrap(ours, theirs, cells, np.min, alpha=alpha),
                worst=worst,
            )
        )
    were_right = theirs.predicted == theirs.label
    old_recall = {
        name: were_right[ours.label == ours.classes.index(name)].mean() for name in scores.recall
    }
    return [
        *deciding,
        GateComparison(figure="accuracy", value=scores.accuracy, against=before.accuracy),
        *(
            GateComparison(
                figure=f"recall of {name}", value=recall, against=float(old_recall[name])
            )
            for name, recall in scores.recall.items()
        ),
    ]


def _merge_equal_classes(log: PredictionLog) -> PredictionLog:
    """A model that tells `very happy` from `very-happy` is compared as if they were one class."""
    assert log.label is not None
    firsts: dict[str, int] = {}
    codes = np.array(
        [firsts.setdefault(class_key(n), c) for c, n in enumerate(log.classes)], np.int32
    )
    if len(firsts) == len(codes):
        return log
    return replace(log, predicted=codes[log.predicted], label=codes[log.label], scores=None)


def _spelt_as(artefact: Artefact, dataset: Dataset) -> Dataset:
    """Each class in one of the model's spellings. Which one does not matter to `compare`."""
    spellings = {class_key(name): name for name in artefact.manifest.classes}
    return replace(dataset, classes=tuple(spellings.get(class_key(n), n) for n in dataset.classes))


def _large_groups(figures: Figures, attribute: str) -> list[str]:
    groups = figures.attributes[attribute].groups
    return [name for name, group in groups.items() if group.labels >= MIN_GROUP_ROWS]


def _balanced(group: Performance) -> float:
    return ScoreSummary.of(group).balanced_accuracy


def _predict(artefact: Artefact, dataset: Dataset) -> tuple[PredictionLog, NDArray[np.intp]]:
    """The predictions for the items that a model takes and has a class for, and their rows."""
    labels = match_classes(dataset.classes, artefact.manifest.classes)[dataset.labels]
    known = np.flatnonzero(labels != MISSING)
    relabelled = replace(dataset, classes=artefact.manifest.classes, labels=labels)[known]
    examples = decode(relabelled, artefact.manifest.input)
    return predictions(Engine(artefact), examples), known[examples.rows]


def _behind(row: GateComparison, against: Artefact) -> str:
    assert row.noise is not None
    where = f" ({row.worst})" if row.worst else ""
    return (
        f"Its {row.figure} is {row.value:.1%}{where}, behind {row.against:.1%} for "
        f"{against.manifest.tag} by more than the noise of {100 * row.noise:.1f} points."
    )
