"""Class mix and collapse: what does the model answer, and is it still right?"""

from evenhand.monitoring.grafana.panels import SHARE, Panel, alert_states, lines, number
from evenhand.monitoring.grafana.queries import CHOSEN, latest, series, shares

ESTIMATE = 'bound="estimate"'


def class_panels() -> list[Panel]:
    live = shares("predictions_total")
    reference = latest("reference_class_ratio", by="class")
    firing = series("alert_state", 'state="firing", alert!="ClassMixDrift"')
    accuracy = latest("accuracy_ratio", ESTIMATE)
    return [
        number(
            "Alerts on",
            "Warnings and collapses, overall or in a group.",
            "none",
            f"sum({firing})",
            red_from=1,
        ),
        number(
            "Largest class", "Its share of the predictions.", SHARE, f"max({live})", red_from=0.9
        ),
        number("Accuracy", "On recent labels. A stereotype can score well here.", SHARE, accuracy),
        number(
            "Balanced accuracy",
            "The mean of the classes' recalls.",
            SHARE,
            latest("balanced_accuracy_ratio"),
        ),
        number(
            "Worst recall", "Of the class that is missed most.", SHARE, latest("worst_recall_ratio")
        ),
        number(
            "Label coverage", "Labels for each prediction.", SHARE, latest("label_coverage_ratio")
        ),
        alert_states("Alerts on all traffic", f'{CHOSEN}, group=""', by=("alert",)),
        lines(
            "Class mix",
            "Each class's share of the predictions. In a collapse, a band or two fill the chart.",
            SHARE,
            {"{{class}}": live},
            stacked=True,
        ).max(1),
        lines(
            "Class mix against the reference",
            "Each class's share less its share in the reference.",
            SHARE,
            {"{{class}}": f"{live} - {reference}"},
        ),
        lines(
            "Classes in effective use",
            "One over the sum of the squared shares: the number of classes if all are used"
            " equally, and 1 if one takes everything.",
            "none",
            {"live": f"1 / sum(({live}) ^ 2)", "reference": f"1 / sum({reference} ^ 2)"},
            width=8,
        ),
        lines(
            "Accuracy",
            "On recent labels, with a 95% interval. The estimate without labels is withdrawn while"
            " the model is degraded.",
            SHARE,
            {
                "labelled": accuracy,
                "{{bound}} bound": latest("accuracy_ratio", 'bound!="estimate"', by="bound"),
                "without labels": latest("estimated_accuracy_ratio"),
                "reference": latest("reference_accuracy_ratio"),
            },
            width=8,
        ),
        lines(
            "Recall against the reference",
            "Each class's recall on recent labels, less its recall in the reference.",
            SHARE,
            {
                "{{class}}": f"{latest('recall_ratio', by='class')}"
                f" - {latest('reference_recall_ratio', by='class')}"
            },
            width=8,
        ),
    ]
