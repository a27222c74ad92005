"""Feeds a log to one monitor for each model version in it, a block of rows at a time."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from evenhand.core.categorical import MISSING
from evenhand.core.errors import BadInput, TooLarge
from evenhand.core.log_reader import (
    COLUMNS,
    named_classes,
    parse_log,
    score_columns,
    split_versions,
    unused_columns,
    whole_log,
)
from evenhand.core.metrics.summary import summarise
from evenhand.core.metrics.tally import Tally
from evenhand.core.metrics.timeline import Timeline
from evenhand.core.prediction_log import PredictionLog, concatenate
from evenhand.core.schemas.status import VersionAlert
from evenhand.core.tables import Table, read_table, stream_table
from evenhand.core.tables.reading import Source, rereadable
from evenhand.core.tolerances import Tolerances
from evenhand.monitoring.detection.monitor import ModelMonitor
from evenhand.monitoring.replay.result import ReplayedVersion, ReplayResult, tag

MAX_VERSIONS = 100
COLUMNS_LISTED = 10
CLUSTER_ROWS = 200_000
"""The figures treat a subject's rows as one cluster within a stretch of this many rows."""

type VersionName = tuple[str, str]
"""A model's name and its version."""


def replay(
    log: Source,
    reference: Source,
    tolerances: Tolerances | None = None,
    *,
    classes: Sequence[str] = (),
    progress: Callable[[int], object] = lambda rows: None,
) -> ReplayResult:
    """Run detection over a log, and report its alerts and figures.

    `classes` adds to those that the files name. `progress` is called with each block's length.
    """
    name = "the log" if isinstance(log, bytes) else str(log)
    log, references = rereadable(log), read_table(reference, expect=COLUMNS)
    replayers = {
        version: VersionReplayer(version, whole_log(own, named), tolerances or Tolerances())
        for version, (own, named) in _scan_versions(log, name, references, classes).items()
    }
    rows, alerts, unused = 0, [], dict[str, None]()
    for table in stream_table(log, expect=COLUMNS, name=name):
        for version, indices in split_versions(table).items():
            if version not in replayers:
                raise BadInput(f"{table.where(indices[0])}: earlier rows name no model or version")
            alerts += replayers[version].play(table.take(indices), rows + indices)
        rows += len(table)
        if len(unused) < COLUMNS_LISTED:
            unused |= dict.fromkeys(unused_columns(table))
        progress(len(table))
    notes = [note for replayer in replayers.values() for note in replayer.notes()]
    if unused:
        notes.append(
            f"Columns that were not used: {', '.join(list(unused)[:COLUMNS_LISTED])}."
            " The truth goes in a column called label, and a group in one such as group_site."
        )
    return ReplayResult(
        rows=rows,
        alerts=sorted(alerts, key=lambda alert: alert.row),
        models=[replayer.finish() for replayer in replayers.values()],
        notes=list(dict.fromkeys(notes)),
    )


def _scan_versions(
    log: Source, name: str, references: Table, classes: Sequence[str]
) -> dict[VersionName, tuple[Table, tuple[str, ...]]]:
    """Each version's reference and classes.

    The first block is enough if the log has score columns and names no model or version.
    """
    found: dict[VersionName, tuple[Table, tuple[str, ...]]] = {}
    for table in stream_table(log, expect=COLUMNS, name=name):
        for version, indices in split_versions(table).items():
            if version not in found:
                if len(found) == MAX_VERSIONS:
                    raise TooLarge(f"{name} has over {MAX_VERSIONS} model versions")
                own = _reference_of(version, references)
                found[version] = own, named_classes(own, known=classes, labels=True)
            own, known = found[version]
            found[version] = own, named_classes(table.take(indices), known=known)
        if found and score_columns(table) and not table.find("model", "version"):
            break
    if not found:
        raise BadInput(f"{name} has no predictions")
    return found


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


class VersionReplayer:
    """Runs one version's rows through its monitor, and accumulates the figures of them all."""

    def __init__(
        self, version: VersionName, reference: PredictionLog, tolerances: Tolerances
    ) -> None:
        self._model, self._version = version
        self._reference = reference
        self._monitor = ModelMonitor(reference, tolerances)
        self._tally = Tally(reference.classes)
        self._untallied: list[PredictionLog] = []
        self._history = Timeline(reference.classes, width=64)
        self._rows = 0
        self._forwards = self._backwards = 0

    def play(self, table: Table, places: NDArray[np.intp]) -> list[VersionAlert]:
        """Returns the alerts that these rows raise. `places` has their indices in the whole log."""
        log = parse_log(table, self._reference.classes)
        alerts = [
            VersionAlert(
                **dict(alert) | {"row": places[max(alert.row - self._rows - 1, 0)] + 1},
                model=self._model,
                version=self._version,
            )
            for alert in self._monitor.play(log)
        ]
        self._rows += len(log)
        answered = log.predicted != MISSING
        self._history.add(places[answered].astype(np.float64), log.predicted[answered])
        if log.time is not None:
            self._forwards += int(np.count_nonzero(np.diff(log.time) > 0))
            self._backwards += int(np.count_nonzero(np.diff(log.time) < 0))
        self._untallied.append(self._monitor.groups.admit(replace(log, scores=None)))
        if log.subject is None or sum(map(len, self._untallied)) >= CLUSTER_ROWS:
            self._add_to_tally()
        return alerts

    def finish(self) -> ReplayedVersion:
        self._add_to_tally()
        status = self._monitor.status()
        return ReplayedVersion(
            model=self._model,
            version=self._version,
            rows=self._rows,
            state=status.state,
            verdict=status.verdict,
            active=status.alerts,
            figures=summarise(self._tally),
            history=self._history.points(),
            reference=status.reference,
        )

    def notes(self) -> list[str]:
        notes = []
        if 3 * self._backwards > self._forwards:
            notes.append(
                "The rows are played in the file's order, which is not that of their times."
            )
        if not len(self._reference.labelled()):
            notes.append("The reference has no labels, so the cause of a change is unknown.")
        return notes

    def _add_to_tally(self) -> None:
        if self._untallied:
            self._tally.add(concatenate(self._untallied))
        self._untallied = []
