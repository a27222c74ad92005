"""Feeds a log to one monitor for each model version in it, a block of rows at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from evenhand.core.errors import BadInput, TooLarge
from evenhand.core.log_format import USUAL_FORMAT, LogFormat
from evenhand.core.log_reader import (
    has_one_score,
    named_classes,
    parse_log,
    settled,
    split_versions,
    whole_log,
)
from evenhand.core.prediction_log import PredictionLog, concatenate, time_order
from evenhand.core.tables import Table, read_table, stream_table
from evenhand.core.tables.reading import Source, rereadable, source_name
from evenhand.core.tolerances import Tolerances
from evenhand.monitoring.detection.monitor import MAX_STEP_ROWS
from evenhand.monitoring.replay.column_use import ColumnUse
from evenhand.monitoring.replay.result import ReplayResult, tag
from evenhand.monitoring.replay.version_replayer import VersionName, VersionReplayer

MAX_VERSIONS = 100
MAX_DISORDER_SECONDS = 60.0
"""A log in which a row comes this long after a newer one is read whole, and sorted by time."""

type Block = tuple[VersionName, PredictionLog, NDArray[np.intp]]
"""Some rows of one version, with their indices in the whole log."""


def replay(
    log: Source,
    reference: Source,
    tolerances: Tolerances | None = None,
    *,
    log_format: LogFormat = USUAL_FORMAT,
    classes: Sequence[str] = (),
    progress: Callable[[int], object] = lambda rows: None,
) -> ReplayResult:
    """Run detection over a log, and report its alerts and figures.

    `classes` adds to those that the files name. `progress` is called with each block's length.
    """
    name = source_name(log, "the log")
    log, expect = rereadable(log), log_format.expected
    references = read_table(reference, expect=expect, name=source_name(reference, "the reference"))
    versions = _scan_versions(log, name, references, classes, log_format)
    reading, notes = ColumnUse(log_format), []
    for version, (own, own_format) in versions.items():
        reading.see_decisions(_reference_of(version, references), own, own_format.outcomes)

    def blocks(report: Callable[[int], object]) -> Iterator[Block]:
        rows = 0
        for table in stream_table(log, expect=expect, name=name):
            for version, indices in split_versions(table).items():
                if version not in versions:
                    where = table.where(indices[0])
                    raise BadInput(f"{where}: earlier rows name no model or version")
                own, own_format = versions[version]
                parsed = parse_log(part := table.take(indices), own.classes, log_format=own_format)
                reading.see_decisions(part, parsed, own_format.outcomes)
                yield version, parsed, rows + indices
            rows += len(table)
            reading.see_log(table)
            report(len(table))

    def play(source: Iterable[Block]) -> list[VersionReplayer]:
        replayers = {
            version: VersionReplayer(version, own, tolerances or Tolerances(), own_format.outcomes)
            for version, (own, own_format) in versions.items()
        }
        for version, parsed, places in source:
            replayers[version].play(parsed, places)
        return list(replayers.values())

    try:
        replayers = play(_checked_for_order(blocks(progress)))
    except _OutOfOrder:
        replayers = play(_sorted_by_time(blocks(lambda rows: None)))
        notes.append("The rows were played in the order of their times, which is not the file's.")
    if not all(len(own.labelled()) for own, _ in versions.values()):
        notes.append("The reference has no labels, so its accuracy is not known.")
    reading.check()
    notes += reading.notes()
    models = [replayer.finish(by_default=reading.decided_by_score) for replayer in replayers]
    alerts = [alert for replayer in replayers for alert in replayer.alerts()]
    alerts.sort(key=lambda alert: (np.inf if alert.time is None else alert.time, alert.row))
    return ReplayResult(
        rows=sum(model.rows for model in models), alerts=alerts, models=models, notes=notes
    )


class _OutOfOrder(Exception):
    """The log's times go back by more than `MAX_DISORDER_SECONDS`."""


def _checked_for_order(blocks: Iterable[Block]) -> Iterator[Block]:
    latest: dict[VersionName, float] = {}
    for version, log, places in blocks:
        if log.time is not None:
            newest = np.fmax.accumulate(np.append(latest.get(version, np.nan), log.time))
            if (log.time < newest[1:] - MAX_DISORDER_SECONDS).any():
                raise _OutOfOrder
            latest[version] = newest[-1]
        yield version, log, places


def _sorted_by_time(blocks: Iterable[Block]) -> Iterator[Block]:
    by_version: dict[VersionName, list[Block]] = {}
    for block in blocks:
        by_version.setdefault(block[0], []).append(block)
    for version, own in by_version.items():
        log = concatenate([block[1] for block in own])
        places = np.concatenate([block[2] for block in own])
        own.clear()
        order = np.arange(len(log)) if log.time is None else time_order(log.time)
        for part in np.split(order, range(MAX_STEP_ROWS, len(order), MAX_STEP_ROWS)):
            yield version, log[part], places[part]


def _scan_versions(
    log: Source, name: str, references: Table, classes: Sequence[str], log_format: LogFormat
) -> dict[VersionName, tuple[PredictionLog, LogFormat]]:
    """Each version's reference in its classes, and the format settled for those.

    The first block is enough if its scores name the classes, and it names no model or version.
    """
    found: dict[VersionName, tuple[list[Table], tuple[str, ...]]] = {}
    absent = [column for column in log_format.named if not references.find(column)]
    for table in stream_table(log, expect=log_format.expected, name=name):
        absent = [column for column in absent if not table.find(column)]
        for version, indices in split_versions(table).items():
            part = table.take(indices)
            if version not in found:
                if len(found) == MAX_VERSIONS:
                    raise TooLarge(f"{name} has over {MAX_VERSIONS} model versions")
                own = _reference_of(version, references)
                known = named_classes(own, log_format, known=classes, labels=True)
                found[version] = [own, part], known
            tables, known = found[version]
            found[version] = tables, named_classes(part, log_format, known=known)
        scored = log_format.score_columns(table) or has_one_score(table, log_format)
        named = found and all(len(known) > 1 for _, known in found.values())
        if scored and named and not absent and not table.find("model", "version"):
            break
    if not found:
        raise BadInput(f"{name} has no predictions")
    if absent:
        raise BadInput(
            f"neither {name} nor its reference has a column {absent[0]}; {table.listing()}"
        )
    versions = {}
    for version, (tables, known) in found.items():
        known, own_format = settled(known, log_format, tables)
        versions[version] = whole_log(tables[0], known, own_format), own_format
    return versions


def _reference_of(version: VersionName, references: Table) -> Table:
    """The rows of this version; else those of the only model, or of its model's last version."""
    split = split_versions(references)
    if len(split) < 2:
        return references
    of_model = [key for key in split if key[0] == version[0]]
    if not of_model:
        raise BadInput(
            f"{references.origin.name} is of several models, and has no rows of"
            f" {tag(*version) or 'one without a name'}"
        )
    return references.take(split[version if version in split else of_model[-1]])
