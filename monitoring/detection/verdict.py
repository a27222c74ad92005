"""The one sentence that people act on. It says what is covered, and what is not."""

from evenhand.core.schemas.alerts import Alert, AlertState, State
from evenhand.core.schemas.figures import Figures, Rate
from evenhand.core.tolerances import Tolerances

PREDICTION_FAULTS = ("PredictionCollapse", "ModelDegraded", "GroupDrift", "InputsUnusable")
MAX_NAMED_GROUPS = 3
MIN_MENTIONED_ROWS = 50


def verdict(
    alerts: list[Alert],
    states: list[AlertState],
    *,
    caveats: list[str],
    has_scores: bool,
    labelled: Rate | None,
    usual: float | None,
    tolerance: float,
) -> tuple[State, str]:
    """`labelled` is the accuracy on recent labels, and `usual` that of the reference."""
    overall = {state.alert: state.state for state in states if state.attribute is None}
    if alerts:
        silent = overall["InputsUnusable"] == "stale" and alerts[0].alert != "MonitoringIncomplete"
        pause = " No prediction has come for 15 minutes." * silent
        return "firing", alerts[0].message + _groups_affected(alerts) + pause
    if overall["PredictionCollapse"] == "stale":
        return "stale", "There have been no predictions for 15 minutes."
    if overall["PredictionCollapse"] == "insufficient":
        return "insufficient", "There are too few predictions to judge."
    seen = (
        "look healthy" if has_scores and overall["ModelDegraded"] == "ok" else "have not collapsed"
    )
    sentence = f"The predictions {seen}"
    if overall["AccuracyDropped"] == "stale":
        sentence += ". The labels are too old to judge accuracy."
    elif overall["AccuracyDropped"] != "ok" or labelled is None:
        sentence += ". There are too few labels to judge accuracy."
    elif usual is not None and labelled.lower >= usual - tolerance:
        sentence += ", and labels show no loss of accuracy."
    else:
        against = "" if usual is None else f", against {usual:.0%} in the reference"
        sentence += (
            f". Labels give {labelled.estimate:.0%} accuracy ({labelled.lower:.0%} to"
            f" {labelled.upper:.0%}){against}; no fall has been proved."
        )
    groups = [
        each.state for each in states if each.attribute and each.alert == "PredictionCollapse"
    ]
    if few := groups.count("insufficient"):
        sentence += f" {_some_of(few, len(groups))} too few predictions to judge."
    if stopped := groups.count("stale"):
        sentence += f" {_some_of(stopped, len(groups))} had no recent prediction."
    if not has_scores:
        sentence += " Most faults show only in scores, which these rows or the reference lack."
    return "ok", " ".join([sentence, *caveats])


def selection_caveats(
    figures: Figures, states: list[AlertState], tolerances: Tolerances
) -> list[str]:
    """What a healthy verdict must add about selection rates: why they do not count as fair."""
    favourable = figures.outcomes.favourable
    judged = any(each.alert == "SelectionRateGap" and each.state == "ok" for each in states)
    low = [
        (ratio.upper, ratio.estimate, f"{attribute}={group}")
        for attribute, of_attribute in figures.attributes.items()
        for group, own in of_attribute.groups.items()
        if (ratio := own.impact_ratio) and ratio.estimate < tolerances.impact_ratio
        if own.predictions >= MIN_MENTIONED_ROWS or ratio.upper < tolerances.impact_ratio
    ]
    if low:
        _, lowest, group = min(low)
        found = f"The impact ratio of {group} for {figures.outcomes.selected} is {lowest:.2f}"
        if favourable:
            return [f"{found}, which is not yet proved to be under {tolerances.impact_ratio:g}."]
        return [f"{found}, which is not judged, as no favourable class is set."]
    if favourable and not judged:
        return ["There are too few predictions in groups to compare selection rates."]
    compared = any(own.most_favoured for own in figures.attributes.values())
    if compared and figures.outcomes.positive and not favourable:
        return ["Selection rates are not judged, as no favourable class is set."]
    return []


def _groups_affected(alerts: list[Alert]) -> str:
    """Where a few groups may be behind an alert on all traffic, a sentence that names them."""
    names = {
        f"{a.attribute}={a.group}": None
        for a in alerts
        if a.attribute and a.alert in PREDICTION_FAULTS
    }
    if (
        alerts[0].attribute
        or alerts[0].alert not in PREDICTION_FAULTS
        or not 0 < len(names) <= MAX_NAMED_GROUPS
    ):
        return ""
    return f" It shows in {', '.join(names)}."


def _some_of(count: int, total: int) -> str:
    return f"Of {total:,} group{'s' * (total > 1)}, {count:,} {'has' if count == 1 else 'have'}"
