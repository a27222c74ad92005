"""Self-contained HTML reports. All of them extend `templates/base.html`."""

from monitoring.reports.rendering import write_report

__all__ = ["write_report"]
