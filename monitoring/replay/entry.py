"""`evenhand.replay`: the command's work, for paths or data frames."""

import html
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from evenhand.core.data_frames import DataFrame, as_arrow
from evenhand.core.errors import BadInput
from evenhand.core.log_format import LogFormat, columns_by_role
from evenhand.core.settings import load_settings
from evenhand.core.tables.reading import Source
from evenhand.monitoring.replay import playback
from evenhand.monitoring.replay.result import ReplayResult

type Log = str | os.PathLike[str] | DataFrame


class ReplayReport(ReplayResult):
    """A replay's result, which shows as its report in a notebook."""

    _titles: tuple[str, str] = "the log", "its reference"

    def html(self) -> str:
        """The report, as one page with no scripts."""
        from evenhand.monitoring.replay.report import replay_page

        return replay_page(self, log=self._titles[0], reference=self._titles[1])

    def _repr_html_(self) -> str:
        """In a frame, so that its styles leave the notebook's alone."""
        style = "width: 100%; height: 48rem; border: 0"
        return f'<iframe sandbox style="{style}" srcdoc="{html.escape(self.html())}"></iframe>'


def replay(
    log: Log,
    reference: Log,
    *,
    column: Mapping[str, str] | Sequence[str] = (),
    groups: Sequence[str] = (),
    classes: Sequence[str] = (),
    positive: str | int | None = None,
    threshold: float | None = None,
    favourable: str | int | None = None,
    alerts: Mapping[str, Any] | None = None,
    report: str | os.PathLike[str] | None = None,
    progress: Callable[[int], object] = lambda rows: None,
) -> ReplayReport:
    """Run the live monitor's logic over a log, as `evenhand replay` does.

    The keywords are the command's options, such as `column={"label": "income"}` and
    `groups=["sex", "race"]`. `alerts` has any of the settings of that name. Bad input raises
    `evenhand.BadInput`, which names its cause.
    """
    settings = load_settings(
        positive=_name(positive),
        threshold=threshold,
        favourable=_name(favourable),
        alerts=alerts and dict(alerts),
    )
    if isinstance(column, Mapping):
        column = [f"{role}={name}" for role, name in column.items()]
    log_format = LogFormat(
        columns_by_role([column] if isinstance(column, str) else column),
        _names(groups),
        settings.outcomes,
    )
    sources = _source(log), _source(reference)
    found = playback.replay(
        *sources, settings.alerts, log_format=log_format, classes=_names(classes), progress=progress
    )
    result = ReplayReport(**dict(found))
    first, second = (source.name if isinstance(source, Path) else None for source in sources)
    result._titles = first or "a data frame", second or "a data frame"
    if report:
        from evenhand.core.reports.rendering import write_page

        write_page(Path(report), result.html())
    return result


def _source(log: Log) -> Source:
    if isinstance(log, str | os.PathLike):
        return Path(log)
    if not isinstance(log, DataFrame):
        raise BadInput(f"give a log as a path or a data frame, and not as {type(log).__name__}")
    return as_arrow(log)


def _name(value: object) -> str | None:
    return None if value is None else str(value)


def _names(given: Sequence[object]) -> tuple[str, ...]:
    """One string may list several, with commas between."""
    names = given.split(",") if isinstance(given, str) else map(str, given)
    return tuple(name.strip() for name in names if name.strip())
