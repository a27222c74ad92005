"""A version's counters and figures as Prometheus samples, and the budget that bounds them."""

from collections.abc import Sequence
from enum import IntEnum
from typing import get_args

from evenhand.core.schemas.alerts import AlertState, Loss
from evenhand.core.schemas.figures import Performance, Rate, Ratio
from evenhand.core.schemas.status import LeftOutReason, ModelStatus
from evenhand.monitoring.daemon.counters import (
    ERRORS,
    EVERYONE,
    LABELS,
    OUTCOMES,
    PREDICTIONS,
    VersionCounters,
)
from evenhand.monitoring.daemon.exported_groups import ExportedGroups
from evenhand.monitoring.daemon.version_state import VersionState
from evenhand.monitoring.prometheus.exposition import MetricSamples, label

COUNTERS = {"predictions": PREDICTIONS, "labels": LABELS, "errors": ERRORS}
SCALARS = ("label_corrections", "refused_inputs", "retries", "monitor_failures")


class SeriesDetail(IntEnum):
    """How much of a version's metrics is exported. Each level includes those below it."""

    NOTHING = 0
    OVERALL = 1
    """Series for all traffic, and the alerts on groups that are firing."""
    GROUPS = 2
    CLASSES = 3
    """Group series with their `class`."""


def allocate_budget(
    budget: int, sizes: Sequence[Sequence[int]], *, active: int
) -> list[SeriesDetail]:
    """The level of detail at which each version fits within the series budget.

    `sizes` has each version's `series_counts`, with the `active` ones first. Whatever the budget,
    every active version has its overall series and the first has its groups.
    """
    given = [
        SeriesDetail.OVERALL if place < active else SeriesDetail.NOTHING
        for place in range(len(sizes))
    ]
    given[:1] = [SeriesDetail.GROUPS] * bool(sizes)
    left = budget - sum(size[detail] for size, detail in zip(sizes, given, strict=True))
    for places in (range(active), range(active, len(sizes))):
        for detail in (SeriesDetail.OVERALL, SeriesDetail.GROUPS, SeriesDetail.CLASSES):
            for place in places:
                more = sizes[place][detail] - sizes[place][given[place]]
                if given[place] < detail and more <= left:
                    given[place], left = detail, left - more
    return given


def exported_states(status: ModelStatus, groups: ExportedGroups) -> list[AlertState]:
    return [
        one
        for one in status.states
        if not one.attribute or one.state == "firing" or one.group in groups.get(one.attribute, ())
    ]


def series_counts(version: VersionState, status: ModelStatus, groups: ExportedGroups) -> list[int]:
    """An upper bound on the number of series at each `SeriesDetail`.

    Figures count even while they have no evidence, so that the first labels do not change what is
    exported.
    """
    classes, count = len(version.codes), sum(map(len, groups.values()))
    states = exported_states(status, groups)
    on_groups = [state.state for state in states if state.attribute]
    whole = 8 * classes + 46 + 4 * (len(states) - len(on_groups))
    each = 11 + 4 * bool(status.figures.outcomes.selected)
    plain = whole + each * count + 6 * len(groups) + len(on_groups)
    return [0, whole + on_groups.count("firing"), plain, plain + count * (5 * classes - 3)]


def overall(version: VersionState, status: ModelStatus) -> MetricSamples:
    samples, counters, figures = MetricSamples(version.model), version.counters, status.figures
    for code, name in enumerate(version.model.classes):
        own = label("class", name)
        for family, kind in COUNTERS.items():
            samples.add(f"{family}_total", int(counters.counts[EVERYONE][0, kind, code]), own)
        samples.add("reports_total", int(counters.reports[code]), own)
        found = figures.classes.get(name)
        share = _estimate(found.share if found else None) or 0.0
        samples.add("class_ratio", share if figures.predictions else None, own)
        samples.add("recall_ratio", _estimate(found.recall if found else None), own)
        samples.add("reference_class_ratio", status.reference.shares.get(name, 0.0), own)
        samples.add("reference_recall_ratio", status.reference.recall.get(name), own)
    for name in SCALARS:
        samples.add(f"{name}_total", counters.scalars[name])
    for outcome in OUTCOMES:
        samples.add("feedback_total", counters.scalars[outcome], label("outcome", outcome))
    samples.add("unusable_inputs_total", int(counters.unusable[EVERYONE][0]))
    _add_bounds(samples, "accuracy_ratio", figures.accuracy, "")
    samples.add("balanced_accuracy_ratio", figures.balanced_accuracy)
    samples.add("worst_recall_ratio", _estimate(figures.worst_recall))
    samples.add("estimated_accuracy_ratio", status.estimated_accuracy)
    _add_bounds(samples, "estimated_loss_ratio", status.estimated_loss, "")
    samples.add("watched_rows_total", status.coverage.watched)
    for reason in get_args(LeftOutReason):
        rows = status.coverage.left_out.get(reason, 0)
        samples.add("left_out_rows_total", rows, label("reason", reason))
    samples.add("label_coverage_ratio", figures.label_coverage)
    samples.add("labels_suspect", int(figures.label_warning is not None))
    samples.add("reference_accuracy_ratio", status.reference.accuracy)
    samples.add("last_prediction_timestamp_seconds", version.lifecycle.last_prediction or None)
    return samples


def by_group(
    version: VersionState, status: ModelStatus, exported: ExportedGroups, detail: SeriesDetail
) -> MetricSamples:
    samples = MetricSamples(version.model)
    names = version.model.classes if detail == SeriesDetail.CLASSES else ()
    for attribute, groups in exported.items() if detail >= SeriesDetail.GROUPS else ():
        scopes = [label("attribute", attribute) + label("group", group) for group in groups]
        _add_counters(samples, version.counters, attribute, list(groups.values()), scopes, names)
        losses = status.group_losses.get(attribute, {})
        for group, scope in zip(groups, scopes, strict=True):
            _add_bounds(samples, "group_estimated_loss_ratio", losses.get(group), scope)
        if figures := status.figures.attributes.get(attribute):
            for group, scope in zip(groups, scopes, strict=True):
                if performance := figures.groups.get(group):
                    _add_figures(samples, performance, scope, classes=bool(names))
            for name, gap in (
                ("error", figures.error_gap),
                ("demographic_parity", figures.demographic_parity_gap),
                ("equalized_odds", figures.equalized_odds_gap),
            ):
                scope = label("attribute", attribute) + label("gap", name)
                samples.add("group_gap_ratio", gap.difference if gap else None, scope)
                samples.add("group_proved_gap_ratio", gap.at_least if gap else None, scope)
    return samples


def _add_counters(
    samples: MetricSamples,
    counters: VersionCounters,
    attribute: str,
    codes: list[int],
    scopes: list[str],
    classes: Sequence[str],
) -> None:
    counts, unusable = counters.counts[attribute][codes], counters.unusable[attribute][codes]
    counts = counts if classes else counts.sum(axis=2, keepdims=True)
    ends = [label("class", name) for name in classes] or [""]
    cells = [scope + end for scope in scopes for end in ends]
    for family, kind in COUNTERS.items():
        samples.add_all(f"group_{family}_total", counts[:, kind].ravel().tolist(), cells)
    samples.add_all("group_unusable_inputs_total", unusable.tolist(), scopes)


def _add_figures(samples: MetricSamples, group: Performance, scope: str, *, classes: bool) -> None:
    _add_bounds(samples, "group_error_ratio", group.error, scope)
    samples.add("group_label_coverage_ratio", group.label_coverage, scope)
    samples.add("group_selection_ratio", _estimate(group.selection_rate), scope)
    _add_bounds(samples, "group_impact_ratio", group.impact_ratio, scope)
    for name, figures in group.classes.items() if classes else ():
        own = scope + label("class", name)
        samples.add("group_recall_ratio", _estimate(figures.recall), own)
        samples.add("group_false_positive_ratio", _estimate(figures.false_positive_rate), own)


def _add_bounds(
    samples: MetricSamples, family: str, rate: Rate | Ratio | Loss | None, scope: str
) -> None:
    for bound in ("estimate", "lower", "upper") if rate else ():
        samples.add(family, getattr(rate, bound), scope + label("bound", bound))


def _estimate(rate: Rate | None) -> float | None:
    return rate.estimate if rate else None
