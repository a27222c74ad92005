"""The dashboard of class mix and collapse: what the model predicts, and how often it is right."""

from evenhand.monitoring.grafana.panels import (
    PERCENT_UNIT,
    Panel,
    alert_timeline_panel,
    stat_panel,
    time_series_panel,
)
from evenhand.monitoring.grafana.queries import SELECTOR, latest, series, shares

ESTIMATE = 'bound="estimate"'


def class_panels() -> list[Panel]:
    live = shares("predictions_total")
    reference = latest("reference_class_ratio", by="class")
    firing = series("alert_state", 'state="firing", alert!="ClassMixDrift"')
    accuracy = latest("accuracy_ratio", ESTIMATE)
    return [
        stat_panel(
            "Alerts on",
            "Warnings and collapses, overall or in a group.",
            "none",
            f"sum({firing})",
            red_from=1,
        ),
        stat_panel(
            "Largest class",
            "Its share of the predictions.",
            PERCENT_UNIT,
            f"max({live})",
            red_from=0.9,
        ),
        stat_panel(
            "Accuracy",
            "On recent labels. A model that answers only common classes can still score well.",
            PERCENT_UNIT,
            accuracy,
        ),
        stat_panel(
            "Balanced accuracy",
            "The mean of the classes' recalls.",
            PERCENT_UNIT,
            latest("balanced_accuracy_ratio"),
        ),
        stat_panel(
            "Worst recall",
            "Of the class that is missed most.",
            PERCENT_UNIT,
            latest("worst_recall_ratio"),
        ),
        stat_panel(
            "Label coverage",
            "Labels for each prediction.",
            PERCENT_UNIT,
            latest("label_coverage_ratio"),
        ),
        alert_timeline_panel("Alerts on all traffic", f'{SELECTOR}, group=""', by=("alert",)),
        time_series_panel(
            "Class mix",
            "Each class's share of the predictions. In a collapse, a band or two fill the chart.",
            PERCENT_UNIT,
            {"{{class}}": live},
            stacked=True,
        ).max(1),
        time_series_panel(
            "Class mix against the reference",
            "Each class's share less its share in the reference.",
            PERCENT_UNIT,
            {"{{class}}": f"{live} - {reference}"},
        ),
        time_series_panel(
            "Classes in effective use",
            "One over the sum of the squared shares: the number of classes if all are used"
            " equally, and 1 if one takes everything.",
            "none",
            {"live": f"1 / sum(({live}) ^ 2)", "reference": f"1 / sum({reference} ^ 2)"},
            width=8,
        ),
        time_series_panel(
            "Accuracy",
            "On recent labels, with a 95% interval. The estimate without labels is withdrawn while"
            " the model is degraded.",
            PERCENT_UNIT,
            {
                "labelled": accuracy,
                "{{bound}} bound": latest("accuracy_ratio", 'bound!="estimate"', by="bound"),
                "without labels": latest("estimated_accuracy_ratio"),
                "reference": latest("reference_accuracy_ratio"),
            },
            width=8,
        ),
        time_series_panel(
            "Recall against the reference",
            "Each class's recall on recent labels, less its recall in the reference.",
            PERCENT_UNIT,
            {
                "{{class}}": f"{latest('recall_ratio', by='class')}"
                f" - {latest('reference_recall_ratio', by='class')}"
            },
            width=8,
        ),
    ]
