"""The release gate: checks a model's predictions, alone and against its predecessor's."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
from numpy.typing import NDArray

from evenhand.core.categorical import MISSING
from evenhand.core.comparison.changes import LARGE_LOSS, TOLERANCE, Change, compare_models
from evenhand.core.comparison.rebalancing import MAX_SHARE_LOST
from evenhand.core.errors import BadInput
from evenhand.core.metrics import figures
from evenhand.core.names import class_key
from evenhand.core.prediction_log import PredictionLog
from evenhand.monitoring.detection.concentration import describe_collapse
from evenhand.monitoring.detection.wording import class_error
from evenhand.service.model.artefact import Artefact
from evenhand.service.model.engine import Engine
from evenhand.training.data.class_names import match_classes
from evenhand.training.data.dataset import Dataset
from evenhand.training.data.examples import decode, predictions
from evenhand.training.evaluation.group_coverage import GroupCoverage
from evenhand.training.evaluation.holdout import Holdout
from evenhand.training.evaluation.result import ScoreSummary
from evenhand.training.evaluation.verdict import (
    GateComparison,
    GateVerdict,
    Outcome,
    load_verdict,
    save_verdict,
)

MIN_RECALL = 0.05
MIN_CLASS_ROWS = 10
NEVER_PREDICTED_CLASS_ROWS, NEVER_PREDICTED_TOTAL_ROWS = 3, 200
"""A class that is never predicted is a fault from this many items of it, or this many in all."""
MIN_WORST_GROUP_ROWS = 30
MAX_NAMED = 5


def gate(
    artefact: Artefact,
    dataset: Dataset,
    *,
    against: Artefact | None = None,
    split: str | None = None,
    expected_groups: Sequence[str] = (),
) -> GateVerdict:
    """Judge a model on the held-out items that neither model has seen, and keep the verdict.

    A comparison is inconclusive if one of the `expected_groups` is absent or blank in the data.
    """
    holdout = Holdout.of(dataset, [artefact, against] if against else [artefact], split=split)
    unseen = holdout.dataset[~holdout.leaked]
    log, rows = _predict(artefact, unseen)
    if not len(log):
        manifests = (model.manifest for model in (artefact, against) if model)
        taught = [
            m.tag for m in manifests if m.recipe.get("teachers") or m.recipe.get("start_from")
        ]
        raise BadInput(
            f"the split {holdout.split} of {dataset.source} has nothing to judge by: "
            "every item that can be read was in the training data, or is close to one that was"
            + "".join(f" (for {tag}, or the models that it learnt from)" for tag in taught)
            + (
                ", or is of a subject that was. Hold out other subjects, or give --subject '' if "
                "the model will only meet these"
                if holdout.by_subject.any()
                else ""
            )
        )
    scores = ScoreSummary.of(figures(log))
    reasons = list(refusal_reasons(log))
    notes = list(unseen.notes)
    positive = artefact.outcomes.among(log.classes).positive
    if threshold := artefact.outcomes.threshold:
        notes.append(f"Judged with {positive} chosen from a score of {threshold:g}.")
    if leaked := holdout.leaked.sum():
        notes.append(f"Left out {leaked:,} leaked item(s).")
    if refused := len(unseen) - len(log):
        notes.append(f"Left out {refused:,} item(s) that the service would refuse.")
    if absent := [name for name in log.classes if name not in scores.recall]:
        notes.append(f"Not checked, for lack of items: {', '.join(absent)}.")

    comparisons: list[GateComparison] = []
    doubts: list[str] = []
    if against:
        theirs, their_rows = _predict(against, _spelt_as(against, unseen))
        shared = np.isin(rows, their_rows)
        if not shared.any():
            raise BadInput(f"{against.manifest.tag} can score no item of {dataset.source}")
        if not shared.all():
            notes.append(f"Compared on the {shared.sum():,} items that both models can score.")
        theirs = theirs[np.isin(their_rows, rows)]
        comparisons = compare(log[shared], replace(theirs, groups=log[shared].groups))
        items = int(shared.sum())
        reasons += [_reason(row, against, items, positive) for row in comparisons if row.behind]
        doubts = [_reason(row, against, items, positive) for row in comparisons if row.items_needed]
        notes += _other_falls(comparisons)
        if doubts and log.subject is not None:
            notes.append("More items settle a doubt only if they are of new subjects.")
        coverage = GroupCoverage.of(log[shared].groups, expected_groups)
        doubts += coverage.doubts
        notes += coverage.notes
    elif (earlier := _earlier_verdict(artefact)) and earlier.against and not earlier.passed:
        notes.append(
            f"This replaces the verdict against {earlier.against}, which was {earlier.outcome}."
        )

    outcome: Outcome = "refused" if reasons else "inconclusive" if doubts else "passed"
    needed = max((row.items_needed or 0 for row in comparisons), default=0)
    verdict = GateVerdict(
        model=artefact.manifest.tag,
        against=against.manifest.tag if against else None,
        data=dataset.name,
        split=holdout.split,
        time=datetime.now(UTC).replace(microsecond=0),
        passed=outcome == "passed",
        outcome=outcome,
        reasons=reasons + doubts,
        items_needed=needed if needed and outcome == "inconclusive" else None,
        threshold=artefact.outcomes.threshold,
        **dict(scores),
        comparisons=comparisons,
        notes=notes,
    )
    save_verdict(artefact, verdict)
    return verdict


def _earlier_verdict(artefact: Artefact) -> GateVerdict | None:
    with suppress(BadInput):  # a damaged one is mended by being replaced
        return load_verdict(artefact)
    return None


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
    """Both models on the same rows: in all, in every class and group, and at their worst."""
    changes = compare_models(_merge_equal_classes(theirs), _merge_equal_classes(ours))
    shown = [change for change in changes if _adds_to_the_verdict(change, changes)]
    return [*map(GateComparison.of, shown), *_worst_cells(changes)]


def _adds_to_the_verdict(change: Change, changes: list[Change]) -> bool:
    """A class within a group is listed for a fault or a large loss that neither shows alone."""
    if change.kind != "class in group":
        return True
    if change.finding == "held":
        return False
    names = ("class", None, change.within_class), ("group", change.attribute, change.name)
    wholes = (whole for whole in changes if (whole.kind, whole.attribute, whole.name) in names)
    if change.finding in ("worse", "inconclusive"):
        return all(whole.finding not in ("worse", change.finding) for whole in wholes)
    return change.loss > min(LARGE_LOSS, MAX_SHARE_LOST * change.before) and all(
        change.loss > whole.loss + TOLERANCE for whole in wholes
    )


def _worst_cells(changes: list[Change]) -> Iterator[GateComparison]:
    """Each model's own worst class, and worst group of each attribute. These decide nothing."""
    cells: dict[str, list[Change]] = {}
    for change in changes:
        if change.kind == "class":
            cells.setdefault("worst-class recall", []).append(change)
        elif change.kind == "group" and change.rows >= MIN_WORST_GROUP_ROWS:
            cells.setdefault(f"worst-group accuracy by {change.attribute}", []).append(change)
    for figure, among in cells.items():
        worst, before = min(among, key=lambda one: one.after), min(one.before for one in among)
        yield GateComparison(figure=figure, value=worst.after, against=before, worst=worst.name)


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


def _predict(artefact: Artefact, dataset: Dataset) -> tuple[PredictionLog, NDArray[np.intp]]:
    """The predictions for the items that a model takes and has a class for, and their rows."""
    labels = match_classes(dataset.classes, artefact.manifest.classes)[dataset.labels]
    known = np.flatnonzero(labels != MISSING)
    relabelled = replace(dataset, classes=artefact.manifest.classes, labels=labels)[known]
    examples = decode(relabelled, artefact.manifest.input)
    return predictions(Engine(artefact), examples), known[examples.rows]


def _reason(row: GateComparison, against: Artefact, items: int, positive: str | None) -> str:
    assert row.rows
    figure, value, before = row.figure, row.value, row.against
    if positive and row.class_name:
        figure, value, before = class_error(row.class_name, positive)[0], 1 - value, 1 - before
        figure += f" for {row.attribute}={row.group}" * bool(row.group)
    fall = (
        f"Its {figure} is {value:.1%} on {row.rows:,} items, "
        f"behind {before:.1%} for {against.manifest.tag}"
    )
    if row.items_needed is None:
        assert row.noise is not None
        return f"{fall} by more than the margin of {100 * row.noise:.1f} points."
    share = math.ceil(row.items_needed * row.rows / items)
    part = f", {share:,} of them in this {'group' if row.group else 'class'}," * (row.rows < items)
    return (
        f"{fall}. This set is too small to say whether it is worse. If the loss is this large, "
        f"about {row.items_needed:,} items{part} would settle it."
    )


def _other_falls(comparisons: list[GateComparison]) -> Iterator[str]:
    """The largest of the losses that are over the tolerance and do not count against the model."""
    headings = {
        "rebalanced": "Fell in a rebalance, which changed balanced accuracy by "
        f"{100 * (comparisons[0].value - comparisons[0].against):+.1f} points",
        "unproved": "Fell, but no more than an equal model may on this set",
    }
    for finding, heading in headings.items():
        if rows := [row for row in comparisons if row.finding == finding]:
            rows.sort(key=lambda row: row.value - row.against)
            named = [f"{r.figure} ({r.against:.1%} to {r.value:.1%})" for r in rows[:MAX_NAMED]]
            more = f", and {len(rows) - MAX_NAMED:,} more" if len(rows) > MAX_NAMED else ""
            yield f"{heading}: {', '.join(named)}{more}."
