"""Reads the body of `/feedback`: a JSON object, a list of them, or a table."""

import codecs
from collections.abc import Iterator
from typing import Any, NamedTuple

import orjson
from pydantic import ValidationError

from monitoring.errors import BadInput, TooLarge, explain
from monitoring.messages import Feedback

MOST_LABELS = 250_000
JSON_VALUES = 16 * MOST_LABELS
"""Commas and opening brackets, which bound what parsing can allocate."""
COLUMNS = ("id", "input_id", "path", "label", "kind", "group_*")


class Upload(NamedTuple):
    items: Iterator[tuple[int, Feedback | str]]
    """Each with its row; a malformed one is the sentence that says why."""
    alone: bool
    """The body is a single object, so a fault in it is a fault of the request."""


def read_feedback(body: bytes) -> Upload:
    text = body.removeprefix(codecs.BOM_UTF8).lstrip()
    if not text:
        raise BadInput('the feedback is empty; send JSON such as {"id": …, "label": …}, or CSV')
    if text.startswith((b"{", b"[")):
        if sum(map(text.count, b",[{")) > JSON_VALUES:
            raise _too_many()
        try:
            parsed = orjson.loads(text)
        except orjson.JSONDecodeError:
            pass  # JSON Lines, or a title in brackets; else the table reader names the fault
        else:
            alone = isinstance(parsed, dict)
            return Upload(_checked(enumerate([parsed] if alone else parsed, 1)), alone)
    return Upload(_checked(_records(body)), alone=False)


def _checked(records: Iterator[tuple[int, Any]]) -> Iterator[tuple[int, Feedback | str]]:
    for count, (row, record) in enumerate(records):
        if count == MOST_LABELS:
            raise _too_many()
        try:
            yield row, Feedback.model_validate(record)
        except ValidationError as error:
            yield row, explain(error)


def _records(body: bytes) -> Iterator[tuple[int, dict[str, Any]]]:
    from monitoring.logformat import prefixed
    from monitoring.tables import stream_table

    for table in stream_table(body, expect=COLUMNS, name="the feedback"):
        table.require("id", "input_id", "path")
        fields = {
            "label": table.require("label"),
            "id": table.find("id"),
            "input_id": table.find("input_id", "path"),
            "kind": table.find("kind"),
        }
        cells = {field: table.texts(column) for field, column in fields.items() if column}
        groups = {name: table.texts(column) for name, column in prefixed(table, "groups?").items()}
        for index, row in enumerate(table.rows.tolist()):
            record: dict[str, Any] = {f: texts[index] for f, texts in cells.items() if texts[index]}
            if groups:
                record["groups"] = {a: texts[index] for a, texts in groups.items() if texts[index]}
            yield row, record


def _too_many() -> TooLarge:
    return TooLarge(f"send at most {MOST_LABELS:,} labels at a time")
