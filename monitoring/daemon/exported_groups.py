"""Which of a version's many watched groups get Prometheus series."""

import numpy as np

from evenhand.core.schemas.status import ModelStatus
from evenhand.monitoring.daemon.counters import PREDICTIONS, VersionCounters

type ExportedGroups = dict[str, dict[str, int]]
"""By attribute and group, its code in the counters."""

WORST_SHARE = 1 / 4
"""The share of the places for the worst by each of labels, estimated loss and impact ratio."""


def exported_groups(counters: VersionCounters, status: ModelStatus, places: int) -> ExportedGroups:
    """Those that alert or were declared; then, up to `places`, the worst and the busiest."""
    exported = {}
    for attribute, names in counters.groups.values.items():
        chosen = set(names)
        if len(names) > places + 1:
            worst = _worst(status, attribute, max(int(places * WORST_SHARE), 1))
            traffic = counters.counts[attribute][:, PREDICTIONS].sum(axis=1)
            busiest = [names[code] for code in np.argsort(-traffic, kind="stable").tolist()]
            declared = {name for name in names if counters.groups.is_declared(attribute, name)}
            ranked = [name for name in dict.fromkeys(worst + busiest) if name not in declared]
            alerting = {alert.group for alert in status.alerts if alert.attribute == attribute}
            chosen &= declared | alerting | set(ranked[:places])
        exported[attribute] = {name: code for code, name in enumerate(names) if name in chosen}
    return exported


def _worst(status: ModelStatus, attribute: str, count: int) -> list[str]:
    """By lower bounds, since the largest estimates are those of the smallest groups."""
    figures = status.figures.attributes.get(attribute)
    groups = figures.groups if figures else {}
    errors = {name: own.error.lower for name, own in groups.items() if own.error}
    losses = {name: own.lower for name, own in status.group_losses.get(attribute, {}).items()}
    ratios = {name: 1 - own.impact_ratio.upper for name, own in groups.items() if own.impact_ratio}
    extremes = [figures.most_favoured] if figures and figures.most_favoured else []
    return extremes + [
        name
        for bounds in (errors, losses, ratios)
        for name in sorted(bounds, key=bounds.__getitem__, reverse=True)[:count]
        if bounds[name] > 0
    ]
