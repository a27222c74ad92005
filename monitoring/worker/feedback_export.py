"""Exports collected feedback as a CSV manifest that `evenhand train` accepts."""

from collections.abc import Iterable, Iterator

from evenhand.core.names import name_key
from evenhand.core.tables import write_csv
from evenhand.monitoring.ledger.group_encoding import decode_groups
from evenhand.monitoring.worker.monitor_client import MonitorClient


def export_manifest(client: MonitorClient) -> Iterator[bytes]:
    """One row for each labelled input id, fetched from the monitor a page at a time.

    The ledger holds each row's groups as they were sent. Here equal names get one spelling: the
    one that `/status` shows, or else the first in the export.
    """
    first = client.call("export", 0)
    monitored: list[tuple[str, list[str]]] = first.get("groups", [])
    shown = _first_spellings([*(attribute for attribute, _ in monitored), *first["attributes"]])
    attributes = sorted({shown[name_key(name)] for name in first["attributes"]})
    spellings = {
        key: _first_spellings(g for name, own in monitored if name_key(name) == key for g in own)
        for key in map(name_key, attributes)
    }

    def rows() -> Iterator[list[str]]:
        page = first
        while page["rows"]:
            for *cells, encoded in page["rows"]:
                groups = {name_key(name): group for name, group in decode_groups(encoded).items()}
                for key, known in spellings.items():
                    group = groups.get(key, "")
                    cells.append(known.setdefault(name_key(group), group))
                yield cells
            page = client.call("export", page["last"])

    header = ["path", "label", "given_as", "kind", "subject", "model"]
    return write_csv(header + [f"group_{attribute}" for attribute in attributes], rows())


def _first_spellings(names: Iterable[str]) -> dict[str, str]:
    """The first spelling of each name, by its `name_key`."""
    spellings: dict[str, str] = {}
    for name in names:
        spellings.setdefault(name_key(name), name)
    return spellings
