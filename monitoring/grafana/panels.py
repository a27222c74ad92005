"""The few kinds of panel that the dashboards are made of."""

from collections.abc import Collection, Mapping
from string import ascii_uppercase
from typing import cast

from grafana_foundation_sdk.builders import (
    bargauge,
    common,
    dashboard,
    prometheus,
    stat,
    statetimeline,
    timeseries,
)
from grafana_foundation_sdk.models import common as kinds
from grafana_foundation_sdk.models.dashboard import (
    DynamicConfigValue,
    FieldColorModeId,
    Threshold,
    ThresholdsMode,
    ValueMap,
    ValueMappingResult,
)
from grafana_foundation_sdk.models.statetimeline import Options as TimelineOptions

type Panel = timeseries.Panel | stat.Panel | bargauge.Panel | statetimeline.Panel

DATASOURCE = kinds.DataSourceRef(type_val="prometheus", uid="${datasource}")
PERCENT_UNIT = "percentunit"
STATES = {"stale": "#6e7079", "insufficient": "#8ab8ff", "ok": "green", "firing": "red"}
"""The alert states and their colours. In merged series, a later state hides an earlier one."""


def time_series_panel(
    title: str,
    description: str,
    unit: str,
    queries: Mapping[str, str],
    *,
    width: int = 12,
    stacked: bool = False,
) -> timeseries.Panel:
    """Values over time. `queries` is by legend; a reference, limit or bound is drawn dashed."""
    panel = (
        timeseries.Panel()
        .title(title)
        .description(description)
        .datasource(DATASOURCE)
        .unit(unit)
        .span(width)
        .height(9)
        .axis_soft_min(0)
        .fill_opacity(70 if stacked else 0)
        .line_width(1 if stacked else 2)
        .legend(common.VizLegendOptions().show_legend(True))
        .tooltip(common.VizTooltipOptions().mode(kinds.TooltipDisplayMode.MULTI))
        .override_by_regexp(
            "/.*(reference|limit|bound).*/",
            [
                DynamicConfigValue("custom.lineStyle", {"fill": "dash", "dash": [6, 6]}),
                DynamicConfigValue("custom.lineWidth", 1),
            ],
        )
    )
    if stacked:
        panel.stacking(common.StackingConfig().mode(kinds.StackingMode.NORMAL))
    for letter, (legend, query) in zip(ascii_uppercase, queries.items(), strict=False):
        panel.with_target(_query(query, legend).ref_id(letter).range())
    return panel


def stat_panel(
    title: str, description: str, unit: str, query: str, *, red_from: float | None = None
) -> stat.Panel:
    """The present value. It is coloured only where there is a limit to be within."""
    steps = [Threshold(color="text")]
    if red_from is not None:
        steps = [Threshold(color="green"), Threshold(red_from, "red")]
    return (
        stat.Panel()
        .title(title)
        .description(description)
        .datasource(DATASOURCE)
        .unit(unit)
        .span(4)
        .height(4)
        .no_value("no evidence")
        .graph_mode(kinds.BigValueGraphMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["last"]))
        .thresholds(dashboard.ThresholdsConfig().mode(ThresholdsMode.ABSOLUTE).steps(steps))
        .with_target(_query(query, title).ref_id("A").instant())
    )


def bar_gauge_panel(
    title: str, description: str, unit: str, legend: str, query: str, *, width: int = 12
) -> bargauge.Panel:
    """The present value of each series."""
    return (
        bargauge.Panel()
        .title(title)
        .description(description)
        .datasource(DATASOURCE)
        .unit(unit)
        .span(width)
        .height(9)
        .min(0)
        .orientation(kinds.VizOrientation.HORIZONTAL)
        .display_mode(kinds.BarGaugeDisplayMode.BASIC)
        .color_scheme(dashboard.FieldColor().mode(FieldColorModeId.FIXED).fixed_color("blue"))
        .reduce_options(common.ReduceDataOptions().calcs(["last"]))
        .with_target(_query(query, legend).ref_id("A").instant())
    )


def alert_timeline_panel(
    title: str, selector: str, *, by: tuple[str, ...], states: Collection[str] = STATES
) -> statetimeline.Panel:
    """A band for each alert that was in one of `states`, coloured by the monitor's state."""
    numbered = {code: state for code, state in enumerate(STATES) if state in states}
    query = " or ".join(
        f'{code} * (evenhand_alert_state{{{selector}, state="{state}"}} == 1)'
        for code, state in numbered.items()
    )
    names = {
        str(code): ValueMappingResult(text=state, color=STATES[state], index=code)
        for code, state in numbered.items()
    }
    legend = " ".join(f"{{{{{label}}}}}" for label in by)
    panel = (
        statetimeline.Panel()
        .title(title)
        .description(
            "The monitor's own state, which Prometheus lets last before it alerts."
            " `insufficient` means too little evidence, and `stale` that nothing is watching."
        )
        .datasource(DATASOURCE)
        .unit("none")
        .span(24)
        .height(8)
        .mappings([ValueMap(names)])
        .merge_values(True)
        .with_target(_query(f"max by ({', '.join(by)}) ({query})", legend).ref_id("A").range())
    )
    # The SDK's default is pages of 20 rows, and an alert on the second would be out of sight.
    cast("TimelineOptions", panel.build().options).per_page = None
    return panel


def _query(expression: str, legend: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(DATASOURCE).expr(expression).legend_format(legend)
