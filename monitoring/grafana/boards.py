"""The four dashboards, with their variables, as the JSON that Grafana is provisioned with."""

from pathlib import Path

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.dashboard import (
    DashboardCursorSync,
    DashboardLinkType,
    VariableRefresh,
    VariableSort,
)

from evenhand.monitoring.grafana.classes import class_panels
from evenhand.monitoring.grafana.fairness import fairness_panels
from evenhand.monitoring.grafana.health import health_panels
from evenhand.monitoring.grafana.panels import DATASOURCE, Panel
from evenhand.monitoring.grafana.queries import series
from evenhand.monitoring.grafana.versions import version_panels

FOLDER = Path(__file__).with_name("dashboards")


def documents() -> dict[str, str]:
    """Each dashboard's text, by the name of its file."""
    versions = series("predictions_total")
    boards = {
        "health": _dashboard(
            "Service health", "Requests, latency, the monitor and its ledger.", health_panels()
        ),
        "classes": _dashboard(
            "Class mix and collapse",
            "What the model answers, beside its reference.",
            class_panels(),
        ),
        "fairness": _dashboard(
            "Fairness", "Errors by group. Prometheus must scrape with a token.", fairness_panels()
        ).with_variable(
            _query_variable("attribute", series("group_predictions_total"))
            .multi(True)
            .include_all(True)
        ),
        "versions": _dashboard(
            "One version against another", "For a rollout or a rollback.", version_panels()
        )
        .with_variable(_query_variable("baseline", versions, label="version"))
        .with_variable(
            _query_variable("candidate", versions, label="version").sort(
                VariableSort.ALPHABETICAL_DESC
            )
        ),
    }
    encoder = JSONEncoder(sort_keys=True, indent=2)
    return {
        f"{name}.json": encoder.encode(board.uid(f"evenhand-{name}").build()) + "\n"
        for name, board in boards.items()
    }


def _dashboard(title: str, description: str, panels: list[Panel]) -> dashboard.Dashboard:
    siblings = (
        dashboard.DashboardLink("Evenhand")
        .type(DashboardLinkType.DASHBOARDS)
        .tags(["evenhand"])
        .include_vars(True)
        .keep_time(True)
    )
    # The SDK's default is a menu in which Grafana 12.3 draws no links to dashboards. No builder
    # method unsets it.
    siblings.build().placement = None  # type: ignore[assignment]
    # The monitor's counter and the server's own, since either may be scraped without the other.
    either = '__name__=~"evenhand_(unrecorded_)?predictions_total"'
    of_model = f'{either}, job=~"$job", model="$model"'
    board = (
        dashboard.Dashboard(title)
        .description(description)
        .tags(["evenhand"])
        .time("now-1h", "now")
        .refresh("10s")
        .tooltip(DashboardCursorSync.CROSSHAIR)
        .link(siblings)
        .with_variable(dashboard.DatasourceVariable("datasource").type("prometheus"))
        .with_variable(_query_variable("job", f"{{{either}}}").multi(True).include_all(True))
        .with_variable(_query_variable("model", f'{{{either}, job=~"$job"}}'))
        # One of each at a time, so that no figure averages staging with production.
        .with_variable(_query_variable("cluster", f"{{{of_model}}}"))
        .with_variable(_query_variable("namespace", f'{{{of_model}, cluster=~"$cluster"}}'))
        .with_variable(dashboard.AdHocVariable("filters").datasource(DATASOURCE))
    )
    for number, panel in enumerate(panels, start=1):
        board.with_panel(panel.id(number))
    return board


def _query_variable(name: str, among: str, *, label: str = "") -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(name)
        .datasource(DATASOURCE)
        .query(f"label_values({among}, {label or name})")
        .refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(VariableSort.ALPHABETICAL_ASC)
    )
