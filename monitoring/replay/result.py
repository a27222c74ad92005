"""What a replay found, as JSON and as text."""

from pydantic import BaseModel, Field

from evenhand.core.metrics.sentences import describe_groups, describe_outcomes
from evenhand.core.schemas.alerts import SEVERITIES, Alert, Loss, Severity, State
from evenhand.core.schemas.figures import Figures, MixPoint, ReferenceFigures
from evenhand.core.schemas.status import Coverage, VersionAlert

ALERTS_PRINTED = 30


class ReplayedAlert(VersionAlert):
    """An alert as it was when it turned on, and when it ended."""

    ended_row: int | None = Field(None, description="Null while it is on.")
    ended_time: float | None = None


class ReplayedVersion(BaseModel):
    """One model version's figures and final state in a replay."""

    model: str
    version: str
    rows: int
    state: State = Field(description="After its last row.")
    verdict: str
    active: list[Alert] = Field(description="The alerts that are still on after its last row.")
    estimated_accuracy: float | None = Field(
        description="Of its latest rows, without their labels."
    )
    estimated_loss: Loss | None
    group_losses: dict[str, dict[str, Loss]] = Field(description="By attribute and group.")
    coverage: Coverage
    figures: Figures = Field(description="Of all its rows.")
    history: list[MixPoint] = Field(description="The class mix, by the log's rows.")
    reference: ReferenceFigures

    def __str__(self) -> str:
        figures, name = self.figures, tag(self.model, self.version)
        lines = [f"{name}{': ' * bool(name)}{self.rows:,} rows, {figures.labels:,} labelled."]
        if figures.accuracy and figures.worst_recall:
            worst = f", worst recall {figures.worst_recall.estimate:.1%} ({figures.worst_class})"
            lines.append(
                f"  Accuracy {figures.accuracy.estimate:.1%}, balanced"
                f" {figures.balanced_accuracy:.1%}{'' if figures.outcomes.positive else worst}."
            )
        lines += [f"  {line}" for line in describe_outcomes(figures) + describe_groups(figures)]
        if figures.label_warning:
            lines.append(f"  {figures.label_warning}")
        return "\n".join([*lines, f"  At the end: {self.verdict}"])


class ReplayResult(BaseModel):
    """The alerts that a replay raised, and the figures of each model version."""

    rows: int
    alerts: list[ReplayedAlert] = Field(
        description="One each time an alert turns on. `row` counts all the log's predictions."
    )
    models: list[ReplayedVersion] = Field(description="In the order of their first rows.")
    notes: list[str] = Field(description="What may make the result misleading.")

    def reached(self, severity: Severity) -> bool:
        """Whether any alert was at least this severe."""
        order = list(dict.fromkeys(SEVERITIES.values()))
        return any(order.index(alert.severity) <= order.index(severity) for alert in self.alerts)

    def __str__(self) -> str:
        lines = [] if self.alerts else [f"No alerts in {self.rows:,} rows."]
        for alert in self.alerts[:ALERTS_PRINTED]:
            name = f" in {tag(alert.model, alert.version)}" if len(self.models) > 1 else ""
            end = "" if alert.ended_row is None else f", ended at row {alert.ended_row:,}"
            lines.append(f"Row {alert.row:,}: {alert.alert} ({alert.severity}){name}{end}")
            lines.append(f"  {alert.message}")
        if len(self.alerts) > ALERTS_PRINTED:
            lines.append(f"And {len(self.alerts) - ALERTS_PRINTED:,} more; --json lists them all.")
        notes = [f"Note: {note}" for note in self.notes]
        return "\n\n".join(["\n".join(lines), *map(str, self.models), *notes])


def tag(model: str, version: str) -> str:
    return ":".join(filter(None, (model, version)))
