"""Rewrites the dashboards' JSON files."""

from evenhand.monitoring.grafana.boards import FOLDER, documents

for name, text in documents().items():
    (FOLDER / name).write_text(text, encoding="utf-8")
