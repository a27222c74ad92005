"""The demo's printed commentary. Every alert and figure in it comes from the server's `/status`."""

import shutil
import textwrap
from collections import Counter
from collections.abc import Callable

from click import style

from evenhand.core.schemas.figures import MixPoint
from evenhand.core.schemas.status import ModelStatus, Status, VersionAlert
from evenhand.demo.scenes import SCENES, Scene

COLOURS = {"critical": "red", "warning": "yellow", "info": "blue"}
BAR_WIDTH = 30
LATEST_ROWS = 1000


class Narrator:
    """Prints each scene's description, its alerts as they change, and its outcome."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._active: dict[str, VersionAlert] = {}

    def tell(self, text: str, *, indent: int = 0) -> None:
        width = min(shutil.get_terminal_size().columns, 100)
        margin = " " * indent
        self._say(textwrap.fill(text, width, initial_indent=margin, subsequent_indent=margin))

    def introduce(self, scene: Scene) -> None:
        self._say(style(f"\n{SCENES.index(scene) + 1}/{len(SCENES)}  {scene.title}", bold=True))
        self.tell(scene.description, indent=5)

    def report_changes(self, status: Status, *, seconds: float) -> list[VersionAlert]:
        """Print the alerts that have turned off or on, and return those that turned on."""
        overall = {alert.alert for alert in status.alerts if not alert.group}
        # A group's alert only repeats the same alert on all traffic.
        shown = [alert for alert in status.alerts if not (alert.group and alert.alert in overall)]
        on = {_title(alert): alert for alert in shown}
        when = f"  {seconds:5.1f} s  "
        if off := [title for title in self._active if title not in on]:
            self._say(when + style("off       ", fg="green") + ", ".join(off))
        new = [alert for title, alert in on.items() if title not in self._active]
        for alert in new:
            severity = style(f"{alert.severity:10}", fg=COLOURS[alert.severity], bold=True)
            self._say(when + severity + _title(alert))
            self.tell(alert.message, indent=21)
        self._active = on
        return new

    def summarise(self, scene: Scene, status: Status) -> None:
        model = status.models[0]
        self._say("")
        for line in (
            _site_errors(model) if scene.expected_alert == "GroupErrorGap" else _class_mix(model)
        ):
            self._say(" " * 5 + line)
        severities = {alert.severity for alert in status.alerts}
        if "critical" in severities:
            outcome = style("This pages, once it has lasted a minute.", fg="red", bold=True)
        elif "warning" in severities:
            outcome = style("This makes a ticket, and pages nobody.", fg="yellow")
        elif severities:
            outcome = style("Nobody is paged.", fg="green")
        else:
            outcome = style(status.verdict, fg="green" if status.state == "ok" else None)
        self._say(" " * 5 + outcome)


def _title(alert: VersionAlert) -> str:
    return alert.alert + (f" for {alert.attribute}={alert.group}" if alert.group else "")


def _class_mix(model: ModelStatus) -> list[str]:
    latest: list[MixPoint] = []
    for point in reversed(model.history):
        if sum(each.predictions for each in latest) < LATEST_ROWS:
            latest.append(point)
    rows = sum(point.predictions for point in latest)
    shares: Counter[str] = Counter()
    for point in latest:
        shares.update({name: share * point.predictions for name, share in point.shares.items()})
    return [
        f"{name:9}{_bar(shares[name] / max(rows, 1))}  (reference {usual:.0%})"
        for name, usual in model.reference.shares.items()
    ]


def _site_errors(model: ModelStatus) -> list[str]:
    sites = model.figures.attributes["site"].groups
    return [
        f"{site:9}{_bar(error.estimate)} errors  ({error.lower:.0%} to {error.upper:.0%})"
        for site in sorted(sites)
        if (error := sites[site].error)
    ]


def _bar(share: float) -> str:
    return f"{'█' * round(share * BAR_WIDTH):{BAR_WIDTH}} {share:4.0%}"
