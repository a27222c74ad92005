"""Grafana dashboards as code. `python -m monitoring.grafana` rewrites the JSON files."""
