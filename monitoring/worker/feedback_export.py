"""Exports collected feedback as a CSV manifest that `evenhand train` accepts."""

from collections.abc import Iterator

from evenhand.core.names import Spellings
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
    shown = Spellings(attribute for attribute, _ in monitored)
    columns = {
        attribute: Spellings(g for name, own in monitored if name == attribute for g in own)
        for attribute in sorted(set(map(shown.unify, first["attributes"])))
    }

    def rows() -> Iterator[list[str]]:
        page = first
        while page["rows"]:
            for *cells, encoded in page["rows"]:
                groups = {
                    shown.unify(name): group for name, group in decode_groups(encoded).items()
                }
                yield cells + [own.unify(groups.get(name, "")) for name, own in columns.items()]
            page = client.call("export", page["last"])

    header = ["path", "label", "given_as", "kind", "subject", "model"]
    return write_csv(header + [f"group_{attribute}" for attribute in columns], rows())
