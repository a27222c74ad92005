"""Fairness: does the model fail one group more than the others?"""

from evenhand.monitoring.grafana.panels import SHARE, Panel, alert_states, bars, lines
from evenhand.monitoring.grafana.queries import CHOSEN, latest, rate, shares

ATTRIBUTE = 'attribute=~"$attribute"'
GROUP = "attribute, group"
NAME = "{{attribute}}={{group}}"


def fairness_panels() -> list[Panel]:
    def errors(bound: str) -> str:
        return latest("group_error_ratio", f'{ATTRIBUTE}, bound="{bound}"', by=GROUP)

    mix = shares("group_predictions_total", f'{ATTRIBUTE}, class!=""', within=GROUP)
    recall = latest("group_recall_ratio", ATTRIBUTE, by=f"{GROUP}, class")
    false_positives = latest("group_false_positive_ratio", ATTRIBUTE, by=f"{GROUP}, class")
    return [
        alert_states(
            "Alerts on groups",
            f'{CHOSEN}, {ATTRIBUTE}, group!=""',
            by=("attribute", "group", "alert"),
        ).height(12),
        lines(
            "Error rate",
            "On recent labels. Groups differ in class mix and classes in difficulty, so a gap here"
            " is not yet a wrong: GroupErrorGap compares them at a common mix.",
            SHARE,
            {NAME: errors("estimate")},
        ),
        lines(
            "Error rate: 95% intervals",
            "They stay valid however often they are looked at. Few labels make a wide one.",
            SHARE,
            {f"{NAME} {bound} bound": errors(bound) for bound in ("lower", "upper")},
        ),
        lines(
            "Widest gap between two groups",
            "In error rate, in a class's share (demographic parity), and in a class's recall or"
            " false-positive rate (equalized odds).",
            SHARE,
            {"{{attribute}} {{gap}}": latest("group_gap_ratio", ATTRIBUTE, by="attribute, gap")},
        ),
        lines(
            "Largest class in each group",
            "Its share of the group's predictions. It shows a collapse with no labels.",
            SHARE,
            {NAME: f"max by ({GROUP}) ({mix})"},
        ),
        bars(
            "Lowest recalls",
            "The ten pairs of group and class that are missed most, however few their labels.",
            SHARE,
            NAME + " {{class}}",
            f"sort(bottomk(10, {recall}))",
        ).max(1),
        bars(
            "Highest false-positive rates",
            "The ten pairs of group and class that are answered wrongly most.",
            SHARE,
            NAME + " {{class}}",
            f"sort_desc(topk(10, {false_positives}))",
        ).max(1),
        lines(
            "Predictions",
            "A group that falls silent may have a dead camera.",
            "ops",
            {NAME: rate("group_predictions_total", ATTRIBUTE, by=GROUP)},
            width=8,
        ),
        lines(
            "Unusable inputs",
            "A detector that misses one group's faces shows here, and in no error rate.",
            "ops",
            {NAME: rate("group_unusable_inputs_total", ATTRIBUTE, by=GROUP)},
            width=8,
        ),
        bars(
            "Label coverage",
            "Labels for each prediction. A group with few labels can be failed unseen.",
            SHARE,
            NAME,
            latest("group_label_coverage_ratio", ATTRIBUTE, by=GROUP),
            width=8,
        ),
    ]
