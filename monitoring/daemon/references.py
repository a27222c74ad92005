"""`reference show`, `adopt` and `revert`, as the monitor carries them out."""

import time
from dataclasses import replace

import numpy as np

from evenhand.core.categorical import MISSING
from evenhand.core.errors import Conflict
from evenhand.core.metrics.summary import reference_figures
from evenhand.core.prediction_log import PredictionLog
from evenhand.core.schemas.reference import Reference, References, format_time
from evenhand.monitoring.daemon.version_state import Basis, VersionState
from evenhand.monitoring.daemon.versions import Versions
from evenhand.monitoring.detection.concentration import describe_collapse
from evenhand.monitoring.ledger.store import Store

MIN_ROWS, MAX_ROWS = 200, 50_000
MAX_SCORES = 2_000_000
"""Rows times classes."""


def describe_all(versions: Versions) -> References:
    return References(references=[_describe(watch) for watch in versions.ordered()])


def adopt(
    store: Store, versions: Versions, tag: str | None, since: float, until: float, force: bool
) -> Reference:
    watch = versions.named(tag)
    log = _span(store, watch, since, until)
    if not (answered := int((log.predicted != MISSING).sum())):
        raise Conflict(
            f"the ledger has no prediction of {watch.model.tag} from {format_time(since)} to"
            f" {format_time(until)} UTC",
            code="empty_span",
        )
    assert log.time is not None
    basis = Basis(log, float(log.time[0]), float(log.time[-1]))
    if not force and (sentence := _collapse(watch, basis)):
        raise Conflict(
            f"{sentence} As the reference, that would count as healthy."
            " Choose another span, or adopt this one with --force",
            code="collapsed_span",
        )
    if not force and answered < MIN_ROWS:
        raise Conflict(
            f"the span has {answered} predictions, and a reference needs {MIN_ROWS}."
            " Choose a longer span, or adopt this one with --force",
            code="short_span",
        )
    versions.adopt(watch, basis)
    return _describe(watch)


def revert(versions: Versions, tag: str | None) -> Reference:
    watch = versions.named(tag)
    if watch.basis.since is None:
        raise Conflict(
            f"{watch.model.tag} has the reference that came with it, so there is nothing to revert",
            code="nothing_adopted",
        )
    versions.revert(watch)
    return _describe(watch)


def _span(store: Store, watch: VersionState, since: float, until: float) -> PredictionLog:
    most = min(MAX_ROWS, MAX_SCORES // len(watch.codes))
    rows = store.chunks.span(watch.model, since=since, until=until, most=most)
    rows = rows[rows.table["original"] == 0]
    addresses = rows.table["address"].tolist()
    joined = store.labels.of(addresses)
    samples = [joined.get((address, "sample")) for address in addresses]
    labels = np.array([watch.codes[one.label] if one else MISSING for one in samples], np.int32)
    log = watch.tallies.admit(watch.log(rows))
    return replace(log, label=labels if any(samples) else None)


def _collapse(watch: VersionState, basis: Basis) -> str | None:
    """Crowding short of a takeover shows only against what came before, as the alert saw it."""
    if sentence := describe_collapse(basis.log, watch.tolerances):
        return f"the span is collapsed. {sentence}"
    assert basis.since is not None
    assert basis.until is not None
    watch.status(time.time())
    for start, end in reversed(watch.life.collapses):
        if start <= basis.until and end >= basis.since:
            return f"PredictionCollapse was on from {format_time(start)} to {format_time(end)} UTC."
    return None


def _describe(watch: VersionState) -> Reference:
    log, since, until = watch.basis
    figures = reference_figures(log)
    return Reference(
        model=watch.model.name,
        version=watch.model.version,
        source="model" if since is None else "adopted",
        rows=figures.rows,
        labels=len(log.labelled()),
        shares=figures.shares,
        since=since,
        until=until,
    )
