"""Collected feedback as a manifest that `evenhand train` accepts."""

from collections.abc import Iterator

from evenhand.core.names import name_key
from evenhand.core.tables import write_csv
from evenhand.monitoring.ledger.spelling import parse
from evenhand.monitoring.worker.monitor_client import MonitorClient


def manifest(line: MonitorClient) -> Iterator[bytes]:
    """One row for each labelled input id, fetched from the monitor a page at a time."""
    first = line.ask("export", 0)
    attributes: dict[str, str] = {}
    for name in first["attributes"]:
        attributes.setdefault(name_key(name), name)

    def rows() -> Iterator[list[str]]:
        page = first
        while page["rows"]:
            for *cells, spelt in page["rows"]:
                groups = {name_key(name): group for name, group in parse(spelt).items()}
                yield [*cells, *(groups.get(key, "") for key in attributes)]
            page = line.ask("export", page["last"])

    header = ["path", "label", "given_as", "kind", "subject", "model"]
    return write_csv(header + [f"group_{attribute}" for attribute in attributes.values()], rows())
