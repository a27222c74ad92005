"""The service health dashboard: errors, latency, and whether the monitor keeps up."""

from evenhand.monitoring.grafana.panels import PERCENT_UNIT, Panel, stat_panel, time_series_panel
from evenhand.monitoring.grafana.queries import DEPLOYMENT, SELECTOR, latency, rate, series

REQUESTS = "http_request_duration_seconds_count"
WORK = 'route=~"/predict.*|/events|/feedback"'


def health_panels() -> list[Panel]:
    all_work = f"({rate(REQUESTS, WORK)} > 0)"
    failed = rate(REQUESTS, f'{WORK}, status=~"5..", status!="503"')
    shed = rate(REQUESTS, f'{WORK}, status="503"')
    answered = f'{WORK}, status="200"'
    updated = series("monitor_updated_timestamp_seconds")
    disk = f'{{__name__=~"evenhand_(ledger|ledger_limit|buffered)_bytes", {SELECTOR}}}'
    return [
        stat_panel(
            "Targets up",
            "Servers and monitors that answer a scrape.",
            "none",
            f"sum(up{{{DEPLOYMENT}}})",
        ),
        stat_panel(
            "Predictions", "As the monitor has counted them.", "ops", rate("predictions_total")
        ),
        stat_panel(
            "Errors",
            "Requests that ended in a server error.",
            PERCENT_UNIT,
            f"{failed} / {all_work}",
            red_from=0.01,
        ),
        stat_panel(
            "Shed",
            "Requests turned away with 503.",
            PERCENT_UNIT,
            f"{shed} / {all_work}",
            red_from=0.01,
        ),
        stat_panel(
            "Since the monitor last published",
            "It reports even when there is no traffic.",
            "s",
            f"time() - min({updated})",
            red_from=60,
        ),
        stat_panel(
            "Label horizon",
            "How old a prediction may be and still take a label.",
            "s",
            f"min({series('label_horizon_seconds')})",
        ),
        time_series_panel(
            "Requests",
            "By route and status, without probes and scrapes. 4xx is the caller's mistake.",
            "reqps",
            {"{{route}} {{status}}": f"{rate(REQUESTS, WORK, by='route, status')} > 0"},
            stacked=True,
        ),
        time_series_panel(
            "Latency",
            "From a request's headers to its answer, for those that succeeded.",
            "s",
            {
                "{{route}} median": f"{latency(0.5, answered, by='route')} > 0",
                "{{route}} p99": f"{latency(0.99, answered, by='route')} > 0",
            },
        ),
        time_series_panel(
            "Requests by server",
            "Uneven lines point at the load balancer or at one sick server.",
            "reqps",
            {"{{instance}}": rate(REQUESTS, WORK, by="instance")},
            width=8,
        ),
        time_series_panel(
            "Inputs and answers that went wrong",
            "Unusable inputs are blank, silent, faceless or refused. The monitor never sees an"
            " unrecorded prediction.",
            "ops",
            {
                "unusable": rate("unusable_inputs_total"),
                "unrecorded": rate("unrecorded_predictions_total"),
            },
            width=8,
        ),
        time_series_panel(
            "Feedback",
            "Labels by what became of them. A pending one waits for its prediction.",
            "ops",
            {"{{outcome}}": rate("feedback_total", by="outcome")},
            width=8,
            stacked=True,
        ),
        time_series_panel(
            "Monitor lag",
            "The age of the oldest event that the monitor has not read.",
            "s",
            {"{{instance}}": f"max by (instance) ({series('monitor_lag_seconds')})"},
        ),
        time_series_panel(
            "Disk",
            "The ledger against its limit and, with Redis, what replicas have yet to publish.",
            "bytes",
            {"{{__name__}}": f"max by (__name__) ({disk})"},
        ),
    ]
