"""The monitor's metrics by name, and their text for Prometheus.

`prometheus_client` would build an object for each of up to ten thousand samples every second,
so the lines are written directly.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache

from evenhand.core.model_version import ModelVersion

FAMILIES = {
    "predictions_total": "Predictions, by predicted class. A prompt retry counts once.",
    "labels_total": "Predictions with a sample label, by the true class that was first given.",
    "errors_total": "Of those, the ones that were wrong.",
    "label_corrections_total": "Labels that changed an earlier one's class or groups.",
    "reports_total": "Predictions with a complaint, by the class that it names.",
    "feedback_total": "Items of feedback, by what their sender was told.",
    "unusable_inputs_total": "Blank, silent, faceless or refused inputs.",
    "refused_inputs_total": "Of those, the ones that got no prediction.",
    "retries_total": "Repeats of an input, which no other series counts.",
    "class_ratio": "Share of recent predictions.",
    "accuracy_ratio": "Accuracy on recent labels, with its interval.",
    "balanced_accuracy_ratio": "Mean recall on recent labels.",
    "worst_recall_ratio": "The lowest recall on recent labels.",
    "recall_ratio": "Recall on recent labels.",
    "estimated_accuracy_ratio": "Accuracy of the latest predictions, estimated without labels.",
    "estimated_loss_ratio": "Accuracy lost to a change of the outputs, with its range.",
    "watched_rows_total": "Rows that the tests have used since the statistics were reset.",
    "left_out_rows_total": "The other rows that came in that time, by reason.",
    "label_coverage_ratio": "Labels for each prediction.",
    "labels_suspect": "1 if the labels look biased or mismatched.",
    "reference_class_ratio": "Share of the reference's predictions.",
    "reference_accuracy_ratio": "The reference's accuracy.",
    "reference_recall_ratio": "The reference's recall.",
    "group_predictions_total": "Predictions, by group and predicted class.",
    "group_labels_total": "Predictions with a sample label, by group and true class.",
    "group_errors_total": "Of those, the ones that were wrong.",
    "group_unusable_inputs_total": "Blank, silent, faceless or refused inputs, by group.",
    "group_error_ratio": "A group's error rate on recent labels, with its interval.",
    "group_estimated_loss_ratio": "A group's estimated loss since its own past, with its range.",
    "group_label_coverage_ratio": "A group's labels for each prediction.",
    "group_recall_ratio": "A group's recall on recent labels.",
    "group_false_positive_ratio": "A group's false-positive rate on recent labels.",
    "group_gap_ratio": "The widest recent difference between two groups of an attribute.",
    "group_proved_gap_ratio": "A lower bound on that difference; 0 if it may be chance.",
    "group_selection_ratio": "The share of a group's recent predictions that select.",
    "group_impact_ratio": "That share over the most favoured group's, with its bounds.",
    "group_series_hidden": "1 if groups were left out because the scrape had no token.",
    "series_detail": "What the budget lets in: 3 all, 2 groups without classes, 1 no groups.",
    "alert_state": "1 for an alert's current state.",
    "model_active": "0 once another version has replaced this one.",
    "last_prediction_timestamp_seconds": "When this version's latest prediction was recorded.",
    "monitor_updated_timestamp_seconds": "When the monitor last published; 0 if it never has.",
    "monitor_lag_seconds": "How long the events that it last read had been waiting.",
    "monitor_failures_total": "Batches on which the statistics raised an exception.",
    "label_horizon_seconds": "The age up to which an id can be labelled.",
    "pending_labels": "Labels that wait for their predictions.",
    "ledger_losses_total": "Records that the ledger should hold and does not, by reason.",
    "ledger_bytes": "The size of the ledger.",
    "ledger_limit_bytes": "The size past which ids expire early.",
    "buffered_bytes": "What this replica has recorded and Redis does not have yet.",
    "redis_up": "1 if this replica can use Redis.",
}
"""Without their prefix, `evenhand_`. Those that end in `_total` are counters."""


@lru_cache(maxsize=8192)
def label(name: str, value: str) -> str:
    """One label, with the comma that joins it to those before."""
    escaped = value.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
    return f',{name}="{escaped}"'


class MetricSamples:
    """One model version's samples, as lines of Prometheus's text format."""

    def __init__(self, model: ModelVersion) -> None:
        self._version = label("model", model.name)[1:] + label("version", model.version)
        self._lines: defaultdict[str, list[str]] = defaultdict(list)

    def add(self, family: str, value: float | None, labels: str = "") -> None:
        """A figure with no evidence behind it is None, and has no line."""
        if value is not None:
            self._lines[family].append(f"evenhand_{family}{{{self._version}{labels}}} {value}\n")

    def add_all(self, family: str, values: Iterable[int], labels: Iterable[str]) -> None:
        start = f"evenhand_{family}{{{self._version}"
        self._lines[family] += [
            f"{start}{own}}} {n}\n" for own, n in zip(labels, values, strict=True)
        ]

    def families(self) -> dict[str, str]:
        return {family: "".join(lines) for family, lines in self._lines.items()}


def exposition(parts: Iterable[Mapping[str, str]]) -> bytes:
    """The body of `/metrics`. The format wants each family's lines together, under one heading."""
    parts = list(parts)
    text = []
    for family, meaning in FAMILIES.items():
        if lines := "".join(part.get(family, "") for part in parts):
            kind = "counter" if family.endswith("_total") else "gauge"
            name = f"evenhand_{family}"
            text.append(f"# HELP {name} {meaning}\n# TYPE {name} {kind}\n{lines}")
    return "".join(text).encode()
