"""Self-contained HTML reports. All of them extend `templates/base.html`."""

from evenhand.core.reports.rendering import write_report

__all__ = ["write_report"]
