"""Grafana dashboards as code. `python -m evenhand.monitoring.grafana` rewrites the JSON files."""
