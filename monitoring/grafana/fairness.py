"""The fairness dashboard: whether the model fails one group more than the others."""

from evenhand.monitoring.grafana.panels import (
    PERCENT_UNIT,
    Panel,
    alert_timeline_panel,
    bar_gauge_panel,
    time_series_panel,
)
from evenhand.monitoring.grafana.queries import SELECTOR, latest, rate, shares

ATTRIBUTE = 'attribute=~"$attribute"'
GROUP = "attribute, group"
NAME = "{{attribute}}={{group}}"


def fairness_panels() -> list[Panel]:
    def errors(bound: str) -> str:
        return latest("group_error_ratio", f'{ATTRIBUTE}, bound="{bound}"', by=GROUP)

    def loss(bound: str) -> str:
        return latest("group_estimated_loss_ratio", f'{ATTRIBUTE}, bound="{bound}"', by=GROUP)

    mix = shares("group_predictions_total", f'{ATTRIBUTE}, class!=""', within=GROUP)
    recall = latest("group_recall_ratio", ATTRIBUTE, by=f"{GROUP}, class")
    false_positives = latest("group_false_positive_ratio", ATTRIBUTE, by=f"{GROUP}, class")
    groups, band = f'{SELECTOR}, {ATTRIBUTE}, group!=""', ("attribute", "group", "alert")
    return [
        alert_timeline_panel("Alerts on groups", groups, by=band, states=["firing"]),
        time_series_panel(
            "Estimated loss",
            "The accuracy that each group has lost since its own past, without labels. Of many"
            " groups, only the alerting, declared, worst and busiest have series.",
            PERCENT_UNIT,
            {NAME: loss("estimate")},
        ),
        time_series_panel(
            "Estimated loss: ranges",
            "A group with few rows has a wide one. Labels overrule it.",
            PERCENT_UNIT,
            {f"{NAME} {bound} bound": loss(bound) for bound in ("lower", "upper")},
        ),
        time_series_panel(
            "Error rate",
            "On recent labels. Groups differ in class mix and classes in difficulty, so a gap here"
            " may be harmless: GroupErrorGap compares them at a common mix.",
            PERCENT_UNIT,
            {NAME: errors("estimate")},
        ),
        time_series_panel(
            "Error rate: 95% intervals",
            "They stay valid however often they are looked at. Few labels make a wide one.",
            PERCENT_UNIT,
            {f"{NAME} {bound} bound": errors(bound) for bound in ("lower", "upper")},
        ),
        time_series_panel(
            "Selection rate",
            "The share of each group's recent predictions that are of the favourable class; without"
            " one, of the positive or the rarer of two classes.",
            PERCENT_UNIT,
            {NAME: latest("group_selection_ratio", ATTRIBUTE, by=GROUP)},
        ),
        time_series_panel(
            "Impact ratio",
            "Each group's selection rate over the most favoured group's. SelectionRateGap holds it"
            " to 0.8. Without a favourable class it is not judged.",
            "none",
            {NAME: latest("group_impact_ratio", f'{ATTRIBUTE}, bound="estimate"', by=GROUP)},
        ),
        time_series_panel(
            "Best-proved gap between two groups",
            "A lower bound on the gap in error rate, in a class's share (demographic parity), and"
            " in a class's recall or false-positive rate (equalized odds). At 0 it may be chance.",
            PERCENT_UNIT,
            {
                "{{attribute}} {{gap}}": latest(
                    "group_proved_gap_ratio", ATTRIBUTE, by="attribute, gap"
                )
            },
        ),
        time_series_panel(
            "Widest gap between two groups",
            "As measured. It is usually between the smallest groups, and largely chance.",
            PERCENT_UNIT,
            {"{{attribute}} {{gap}}": latest("group_gap_ratio", ATTRIBUTE, by="attribute, gap")},
        ),
        time_series_panel(
            "Largest class in each group",
            "Its share of the group's predictions. It shows a collapse with no labels.",
            PERCENT_UNIT,
            {NAME: f"max by ({GROUP}) ({mix})"},
            width=24,
        ),
        bar_gauge_panel(
            "Lowest recalls",
            "The ten pairs of group and class that are missed most, however few their labels.",
            PERCENT_UNIT,
            NAME + " {{class}}",
            f"sort(bottomk(10, {recall}))",
        ).max(1),
        bar_gauge_panel(
            "Highest false-positive rates",
            "The ten pairs of group and class that are answered wrongly most.",
            PERCENT_UNIT,
            NAME + " {{class}}",
            f"sort_desc(topk(10, {false_positives}))",
        ).max(1),
        time_series_panel(
            "Predictions",
            "A group that falls silent may have a dead camera.",
            "ops",
            {NAME: rate("group_predictions_total", ATTRIBUTE, by=GROUP)},
            width=8,
        ),
        time_series_panel(
            "Unusable inputs",
            "A detector that misses one group's faces shows here, and in no error rate.",
            "ops",
            {NAME: rate("group_unusable_inputs_total", ATTRIBUTE, by=GROUP)},
            width=8,
        ),
        bar_gauge_panel(
            "Label coverage",
            "Labels for each prediction. A group with few labels can be failed unseen.",
            PERCENT_UNIT,
            NAME,
            latest("group_label_coverage_ratio", ATTRIBUTE, by=GROUP),
            width=8,
        ),
        alert_timeline_panel("Every check on groups", groups, by=band).height(30),
    ]
