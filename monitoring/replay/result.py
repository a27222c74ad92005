"""What a replay found, as JSON and as text."""

from pydantic import BaseModel, Field

from evenhand.core.schemas.alerts import SEVERITIES, Alert, Severity, State
from evenhand.core.schemas.figures import Figures, MixPoint, ReferenceFigures
from evenhand.core.schemas.status import VersionAlert

ALERTS_PRINTED = 30


class PlayedVersion(BaseModel):
    model: str
    version: str
    rows: int
    state: State = Field(description="After its last row.")
    verdict: str
    active: list[Alert] = Field(description="The alerts that are still on after its last row.")
    figures: Figures = Field(description="Of all its rows.")
    history: list[MixPoint] = Field(description="The class mix, by the log's rows.")
    reference: ReferenceFigures

    def __str__(self) -> str:
        of, name = self.figures, tag(self.model, self.version)
        lines = [f"{name}{': ' * bool(name)}{self.rows:,} rows, {of.labels:,} labelled."]
        if of.accuracy and of.worst_recall:
            lines.append(
                f"  Accuracy {of.accuracy.estimate:.1%}, balanced {of.balanced_accuracy:.1%},"
                f" worst recall {of.worst_recall.estimate:.1%} ({of.worst_class})."
            )
        for attribute, groups in of.attributes.items():
            if gap := groups.error_gap:
                sure = f"at least {100 * gap.at_least:.1f}" if gap.at_least else "within chance"
                lines.append(
                    f"  By {attribute}, {gap.highest} has {100 * gap.difference:.1f} points more"
                    f" errors than {gap.lowest} ({sure})."
                )
        if of.label_warning:
            lines.append(f"  {of.label_warning}")
        return "\n".join([*lines, f"  At the end: {self.verdict}"])


class Replay(BaseModel):
    rows: int
    alerts: list[VersionAlert] = Field(
        description="One each time an alert turns on. `row` counts all the log's predictions."
    )
    models: list[PlayedVersion] = Field(description="In the order of their first rows.")
    notes: list[str] = Field(description="What may make the result misleading.")

    def reached(self, severity: Severity) -> bool:
        """Whether any alert was at least this grave."""
        order = list(dict.fromkeys(SEVERITIES.values()))
        return any(order.index(alert.severity) <= order.index(severity) for alert in self.alerts)

    def __str__(self) -> str:
        lines = [] if self.alerts else [f"No alerts in {self.rows:,} rows."]
        for alert in self.alerts[:ALERTS_PRINTED]:
            name = f" in {tag(alert.model, alert.version)}" if len(self.models) > 1 else ""
            lines.append(f"Row {alert.row:,}: {alert.alert} ({alert.severity}){name}")
            lines.append(f"  {alert.message}")
        if len(self.alerts) > ALERTS_PRINTED:
            lines.append(f"And {len(self.alerts) - ALERTS_PRINTED:,} more; --json lists them all.")
        notes = [f"Note: {note}" for note in self.notes]
        return "\n\n".join(["\n".join(lines), *map(str, self.models), *notes])


def tag(model: str, version: str) -> str:
    return ":".join(filter(None, (model, version)))
