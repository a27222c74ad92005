"""Fills a report's template. Every value is escaped, so a class's name stays text."""

from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import jinja2

from evenhand.core.errors import BadInput
from evenhand.core.metrics import Figures
from evenhand.core.schemas.figures import FIGURE_WORDS

SHARED_TEMPLATES = "evenhand.core.reports"
ABSENT = "–"


class Mistake(NamedTuple):
    """One cell off the confusion matrix's diagonal."""

    rows: int
    share: float
    """Of the true class."""
    label: str
    predicted: str


def write_report(path: Path, template: str, *, package: str, **values: object) -> None:
    write_page(path, render_report(template, package=package, **values))


def render_report(template: str, *, package: str, **values: object) -> str:
    """Render `template` from `package`'s folder `templates`, which may use the shared ones."""
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(
            [jinja2.PackageLoader(name) for name in (package, SHARED_TEMPLATES)]
        ),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = (percent, percents, points, whole, clock, mistakes)
    environment.filters |= {function.__name__: function for function in filters}
    environment.globals["FIGURE_WORDS"] = FIGURE_WORDS
    return environment.get_template(template).render(values)


def write_page(path: Path, page: str) -> None:
    try:
        path.write_text(page, "utf-8", "replace")
    except OSError as error:
        raise BadInput(f"the report cannot be written to {path}: {error.strerror}") from None


def percent(share: float | None, digits: int = 1) -> str:
    return ABSENT if share is None else f"{share:.{digits}%}"


def percents(shares: dict[str, float]) -> dict[str, str]:
    return {name: percent(share) for name, share in shares.items()}


def points(difference: float | None) -> str:
    return ABSENT if difference is None else f"{100 * difference:.1f} points"


def whole(count: float | None) -> str:
    return ABSENT if count is None else f"{count:,.0f}"


def clock(seconds: float | None) -> str:
    if seconds is None:
        return ABSENT
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S} UTC"


def mistakes(figures: Figures) -> list[Mistake]:
    """The cells off the confusion matrix's diagonal, the fullest first."""
    totals = {label: sum(counts.values()) for label, counts in figures.confusion.items()}
    found = [
        Mistake(rows, rows / totals[label], label, predicted)
        for label, counts in figures.confusion.items()
        for predicted, rows in counts.items()
        if predicted != label
    ]
    return sorted(found, reverse=True)
