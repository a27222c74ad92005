"""Reads a file or a table in the log format into a `PredictionLog`. It loads Arrow."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from hashlib import blake2b
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from evenhand.core.categorical import MISSING, Categorical
from evenhand.core.errors import BadInput, TooLarge
from evenhand.core.log_format import USUAL_FORMAT, LogFormat
from evenhand.core.names import (
    NameIndex,
    class_index,
    commonest_spellings,
    name_key,
    whole_number,
    without_zero_decimals,
)
from evenhand.core.outcomes import negative_of
from evenhand.core.prediction_log import PredictionLog
from evenhand.core.tables import Table, read_table
from evenhand.core.tables.reading import Source

MAX_CLASSES = 10_000
SUM_TOLERANCE = 0.05
"""Scores that were rounded may miss 1 by this much."""
UNKNOWN_TRUTH = "; leave the cell empty if the truth is unknown"
BOOLEANS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


def read_log(
    source: Source, *, classes: Sequence[str] | None = None, log_format: LogFormat = USUAL_FORMAT
) -> PredictionLog:
    """A whole log, such as a reference. Unless they are given, its classes are those it names."""
    table = read_table(source, expect=log_format.expected)
    if classes:
        return whole_log(table, classes, log_format)
    return read_reference(table, log_format)[0]


def read_reference(
    table: Table, log_format: LogFormat, *, known: Sequence[str] = ()
) -> tuple[PredictionLog, LogFormat]:
    """A whole log in its own classes and those `known`, and the format settled for them."""
    classes = named_classes(table, log_format, known=known, labels=True)
    classes, log_format = settled(classes, log_format, [table])
    return whole_log(table, classes, log_format), log_format


def whole_log(table: Table, classes: Sequence[str], log_format: LogFormat) -> PredictionLog:
    log = parse_log(table, classes, log_format=log_format)
    if not (log.predicted != MISSING).any():
        raise BadInput(f"{table.origin.name} has no predictions")
    return log


def named_classes(
    table: Table, log_format: LogFormat, *, known: Sequence[str] = (), labels: bool = False
) -> tuple[str, ...]:
    """`known`, then the other classes that have scores or, with no scores, are predicted.

    A column of scores that is empty belongs to another model in the same file. One score names at
    most one of its two classes, so the other is looked for among the predictions and labels.
    """
    classes = tuple(known)
    index, scored = class_index(classes), log_format.score_columns(table)
    new = [name for name in scored if index.find(name) == MISSING]
    classes += tuple(name for name in new if not table.is_blank(scored[name]))
    lone = has_one_score(table, log_format)
    if lone or all(map(table.is_blank, scored.values())):
        roles = ["predicted"] + ["label"] * (labels or (lone and len(classes) < 2))
        for column in filter(None, (log_format.find(table, role) for role in roles)):
            classes += _new_classes(table.column(column), classes)
        classes = (*known, *sorted(classes[len(known) :]))
    if len(classes) > MAX_CLASSES:
        raise TooLarge(f"{table.origin.name} names over {MAX_CLASSES:,} classes")
    return classes


def has_one_score(table: Table, log_format: LogFormat) -> bool:
    scored = list(log_format.score_columns(table).values())
    return bool(log_format.lone_score(table)) or (len(scored) == 1 and not table.is_blank(*scored))


def settled(
    classes: tuple[str, ...], log_format: LogFormat, tables: Sequence[Table]
) -> tuple[tuple[str, ...], LogFormat]:
    """The classes, with any that one score implies, and the format with its outcomes checked."""
    outcomes = log_format.outcomes
    for table in (table for table in tables if has_one_score(table, log_format)):
        if not log_format.lone_score(table):
            outcomes = outcomes.with_positive(next(iter(log_format.score_columns(table))))
        if outcomes.positive and len(classes) < 2:
            for name in (outcomes.positive, negative_of(outcomes.positive)):
                if len(classes) < 2 and class_index(classes).find(name) == MISSING:
                    classes += (name,)
            if outcomes.favourable and not outcomes.among(classes).favourable:
                raise BadInput(
                    f"--favourable {outcomes.favourable} is neither the positive class nor a label."
                    f" If it is the other class, add --class {outcomes.favourable}"
                )
        _score_columns(table, classes, replace(log_format, outcomes=outcomes))
    if len(classes) != 2:
        outcomes = log_format.outcomes
    if classes:
        outcomes = outcomes.checked(classes, tables[0].origin.name)
    return classes, replace(log_format, outcomes=outcomes)


def _new_classes(column: Categorical, known: tuple[str, ...]) -> tuple[str, ...]:
    """The classes in the column that are not `known`, each in its commonest spelling."""
    counts = np.bincount(column.codes[column.codes != MISSING], minlength=len(column.values))
    index = class_index(known)
    new = {
        name: count
        for name, count in zip(column.values, counts.tolist(), strict=True)
        if count and index.find(name) == MISSING
    }
    names = list(dict.fromkeys(commonest_spellings(new).values()))
    if all(map(whole_number, column.values)):  # a column of floats, so `1.000` is no thousand
        return tuple(dict.fromkeys(filter(None, map(whole_number, names))))
    return tuple(map(without_zero_decimals, names))


def parse_log(
    table: Table,
    classes: Sequence[str],
    *,
    aliases: Mapping[str, str] | None = None,
    log_format: LogFormat = USUAL_FORMAT,
) -> PredictionLog:
    """One row for each of the table's. With a `lenient` table, drop those in its `refusals`.

    Labels may also use the fine names in `aliases`.
    """
    index, find = class_index(tuple(classes)), partial(log_format.find, table)
    scores = _scores(table, index, classes, _score_columns(table, classes, log_format))
    usable = _usable(table)
    predicted = _classes(table, find("predicted"), index, classes)
    if predicted is None and scores is None:
        raise BadInput(
            f"{table.origin.name} needs a column `predicted`, or `score_<class>` for every class;"
            f" {table.listing()}. Name one with --column predicted=NAME, or the one probability"
            " of a two-class model with --column score=NAME"
        )
    predicted = np.full(len(table), MISSING, np.int32) if predicted is None else predicted
    if scores is not None:
        from_scores = (predicted == MISSING) & ~np.isnan(scores[:, 0])
        decided = log_format.outcomes.among(classes).decide(scores, classes)
        predicted = np.where(from_scores, decided, predicted)
    table.refuse(
        (predicted == MISSING) & (True if usable is None else usable),
        "it has no prediction (for an input that got none, set `usable` to false)",
    )
    time, subject, groups = find("time"), find("subject"), log_format.group_columns(table)
    labels = _classes(
        table, find("label"), class_index(tuple(classes), aliases), classes, advice=UNKNOWN_TRUTH
    )
    refuse_conflicting_groups(table, groups.items())
    return PredictionLog(
        classes=tuple(classes),
        predicted=predicted,
        scores=scores,
        label=labels,
        groups={name: table.column(spelt) for name, spelt in groups.items()},
        subject=_hashed(table.column(subject)) if subject else None,
        time=table.times(time) if time else None,
        usable=usable,
    )


def split_versions(table: Table) -> dict[tuple[str, str], NDArray[np.intp]]:
    """The indices of the rows by model and version, each empty where the row names none.

    A model with no version may be a tag, `name:version`, as `/predict` answers.
    """
    absent = Categorical(np.full(len(table), MISSING, np.int32), ())
    models, versions = (table.column(c) if table.find(c) else absent for c in ("model", "version"))
    pairs = models.codes.astype(np.int64) << 32 | versions.codes.view(np.uint32)
    order = np.argsort(pairs, kind="stable")
    runs = np.split(order, np.flatnonzero(np.diff(pairs[order])) + 1) if len(table) else []
    names, numbers = (*models.values, ""), (*versions.values, "")
    split: dict[tuple[str, str], NDArray[np.intp]] = {}
    for rows in sorted(runs, key=lambda rows: rows[0]):
        name, version = names[models.codes[rows[0]]], numbers[versions.codes[rows[0]]]
        if not version:
            name, _, version = name.partition(":")
        held = split.get((name, version))
        split[name, version] = rows if held is None else np.union1d(held, rows)
    return split


def refuse_conflicting_groups(table: Table, columns: Iterable[tuple[str, str]]) -> None:
    """Two columns may spell one attribute in two ways, but a row may not fill them differently.

    `columns` has each one's attribute and its name in the table.
    """
    spellings: dict[str, list[str]] = {}
    for attribute, name in columns:
        spellings.setdefault(name_key(attribute), []).append(name)
    for names in spellings.values():
        if len(names) > 1:
            rows = zip(*map(table.texts, names), strict=True)
            table.refuse(
                np.array([len({name_key(c) for c in cells if c}) > 1 for cells in rows], np.bool_),
                f"{' and '.join(names[:5])} are one attribute, but give it two groups",
            )


def _listed(classes: Iterable[str]) -> str:
    names = [name[:40] for name in islice(classes, 11)]
    return ", ".join(names[:10] + ["…"] * (len(names) > 10))


def _classes(
    table: Table, name: str | None, index: NameIndex, classes: Sequence[str], *, advice: str = ""
) -> NDArray[np.int32] | None:
    if name is None:
        return None
    column = table.column(name)
    known = [index.find(value) for value in column.values]
    codes = np.array([*known, MISSING], np.int32)[column.codes]
    listed = _listed(classes)
    table.refuse(
        (codes == MISSING) & (column.codes != MISSING),
        lambda row: f"{name} is {table.quote(name, row)}, which is not a class ({listed}){advice}",
    )
    return codes


def _score_columns(table: Table, classes: Sequence[str], log_format: LogFormat) -> dict[str, str]:
    """By class."""
    if not (lone := log_format.lone_score(table)):
        return log_format.score_columns(table)
    if len(classes) > 2:
        raise BadInput(
            f"{table.origin.name} has one score, {lone}, for {len(classes):,} classes"
            f" ({_listed(classes)}); give `score_<class>` for each, or `predicted`"
        )
    outcomes = log_format.outcomes
    if outcomes.positive:
        outcomes.checked(classes, table.origin.name)
    if not (positive := outcomes.among(classes).positive):
        choices = f" ({_listed(classes)})" * bool(classes)
        raise BadInput(
            f"{table.origin.name}: say with --positive which class {lone} is the score of{choices},"
            " and with --threshold from what score it is chosen"
        )
    return {positive: lone}


def _scores(
    table: Table, index: NameIndex, classes: Sequence[str], columns: Mapping[str, str]
) -> NDArray[np.float32] | None:
    """A row with no scores at all is NaN. An empty cell is 0 if the others sum to 1."""
    if not columns:
        return None
    if not classes:
        raise BadInput(f"{table.origin.name} has no predictions")
    given = np.full((len(classes), len(table)), np.nan)
    taken: set[int] = set()
    for name, spelt in columns.items():
        code, values = index.find(name), table.numbers(spelt)
        if code in taken:
            raise BadInput(f"{table.origin.name} has two score columns for {classes[code]}")
        if code == MISSING:
            table.refuse(
                ~np.isnan(values), f"{spelt} is the score of no class ({_listed(classes)})"
            )
        else:
            given[code] = values
            taken.add(code)
    if len(classes) == 2 and len(columns) == len(taken) == 1:
        (code,), (spelt,) = taken, columns.values()
        table.refuse(
            (given[code] < 0) | (given[code] > 1),
            lambda row: (
                f"{spelt} is {table.quote(spelt, row)}, which is no probability (0 to 1);"
                " for another scale, give `predicted`"
            ),
        )
        given[1 - code] = 1 - given[code]
    blank = np.isnan(given)
    scored = ~blank.all(axis=0)
    given[blank] = 0
    sums = given.sum(axis=0)

    def fault(row: int) -> str:
        if (given[:, row] < 0).any():
            lowest = classes[int(given[:, row].argmin())]
            return f"the score of {lowest} is negative; give probabilities"
        absent = _listed(classes[code] for code in np.flatnonzero(blank[:, row]).tolist())
        cause = f"there is none for {absent}" if absent else "give probabilities"
        return f"its scores sum to {sums[row]:.4g}, not 1; {cause}"

    table.refuse(scored & ((np.abs(sums - 1) > SUM_TOLERANCE) | (given < 0).any(axis=0)), fault)
    given /= np.where(sums > 0, sums, np.nan)
    return np.ascontiguousarray(given.T, np.float32)


def _usable(table: Table) -> NDArray[np.bool_] | None:
    if not table.find("usable"):
        return None
    column = table.column("usable")
    truths = [BOOLEANS.get(name_key(value)) for value in column.values] + [True]
    table.refuse(
        np.array([truth is None for truth in truths])[column.codes],
        lambda row: f"usable is {table.quote('usable', row)}, which is neither true nor false",
    )
    return np.array([bool(truth) for truth in truths])[column.codes]


def _hashed(subjects: Categorical) -> NDArray[np.uint64]:
    digests = [blake2b(value.encode(), digest_size=8).digest() for value in subjects.values]
    return np.frombuffer(b"".join([*digests, bytes(8)]), np.uint64)[subjects.codes]
