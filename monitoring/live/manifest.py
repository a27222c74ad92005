"""Collected feedback as a manifest that `evenhand train` accepts."""

from collections.abc import Iterator

from monitoring.ledger.spelling import parse
from monitoring.live.line import Line
from monitoring.tables import write_csv


def manifest(line: Line) -> Iterator[bytes]:
    """One row for each labelled input id, fetched from the monitor a page at a time."""
    first = line.ask("export", 0)
    attributes = first["attributes"]

    def rows() -> Iterator[list[str]]:
        page = first
        while page["rows"]:
            for *cells, spelt in page["rows"]:
                groups = parse(spelt)
                yield [*cells, *(groups.get(attribute, "") for attribute in attributes)]
            page = line.ask("export", page["last"])

    header = ["path", "label", "given_as", "kind", "subject", "model"]
    return write_csv(header + [f"group_{attribute}" for attribute in attributes], rows())
