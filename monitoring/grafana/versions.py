"""One version against another, during a rollout or after it."""

from evenhand.monitoring.grafana.health import WORK
from evenhand.monitoring.grafana.panels import SHARE, Panel, alert_states, lines
from evenhand.monitoring.grafana.queries import CHOSEN, latency, rate, series, shares

# Backticks, since a quoted PromQL string would swallow the backslashes that `:regex` adds.
BOTH = "version=~`${baseline:regex}|${candidate:regex}`"


def version_panels() -> list[Panel]:
    def figure(gauge: str, where: str = "") -> dict[str, str]:
        return {"{{version}}": f"avg by (version) ({series(gauge, BOTH + where)})"}

    def change(gauge: str, where: str = "", *, by: str) -> str:
        return " - ".join(
            f"avg by ({by}) ({series(gauge, version + where)})"
            for version in ('version="$candidate"', 'version="$baseline"')
        )

    estimate = ', bound="estimate"'
    mix = shares("predictions_total", BOTH, within="version")
    slowest = latency(0.99, f'{WORK}, status="200", {BOTH}', by="version")
    return [
        alert_states(
            "Alerts on all traffic", f'{CHOSEN}, {BOTH}, group=""', by=("alert", "version")
        ).height(11),
        lines(
            "Predictions",
            "How the traffic is split.",
            "ops",
            {"{{version}}": rate("predictions_total", BOTH, by="version")},
            width=8,
            stacked=True,
        ),
        lines(
            "Largest class",
            "Its share of the predictions.",
            SHARE,
            {"{{version}}": f"max by (version) ({mix})"},
            width=8,
        ),
        lines(
            "Latency",
            "The 99th percentile of requests that succeeded.",
            "s",
            {"{{version}}": f"{slowest} > 0"},
            width=8,
        ),
        lines(
            "Accuracy",
            "On each version's latest labels. A replaced version keeps its last figure.",
            SHARE,
            figure("accuracy_ratio", estimate),
            width=8,
        ),
        lines(
            "Balanced accuracy",
            "The mean of the classes' recalls.",
            SHARE,
            figure("balanced_accuracy_ratio"),
            width=8,
        ),
        lines(
            "Worst recall",
            "Of the class that is missed most.",
            SHARE,
            figure("worst_recall_ratio"),
            width=8,
        ),
        lines(
            "Change in class mix",
            "Each class's recent share under the candidate, less that under the baseline.",
            SHARE,
            {"{{class}}": change("class_ratio", by="class")},
            width=8,
        ),
        lines(
            "Change in recall",
            "Below zero, the candidate misses that class more often.",
            SHARE,
            {"{{class}}": change("recall_ratio", by="class")},
            width=8,
        ),
        lines(
            "Change in error rate by group",
            "Above zero, the candidate fails that group more often.",
            SHARE,
            {
                "{{attribute}}={{group}}": change(
                    "group_error_ratio", estimate, by="attribute, group"
                )
            },
            width=8,
        ),
    ]
