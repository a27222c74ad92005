"""Reads the body of `/feedback`: a JSON object, a list of them, or a table."""

import codecs
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import orjson
from pydantic import ValidationError

from evenhand.core.errors import BadInput, TooLarge, describe_invalid
from evenhand.core.log_format import USUAL_FORMAT, LogFormat, prefixed
from evenhand.core.names import name_key
from evenhand.core.schemas.feedback import Feedback

MAX_LABELS = 250_000
JSON_VALUES = 16 * MAX_LABELS
"""Commas and opening brackets, which bound what parsing can allocate."""
COLUMNS = ("id", "input_id", "path", "label", "kind", "group_*")
_FIELDS = Feedback.model_fields.keys()


class FeedbackUpload(NamedTuple):
    """The items of one feedback request, parsed as they are iterated."""

    items: Iterator[tuple[int, Feedback | str]]
    """Each with its row number. In place of a malformed item stands its error message."""
    single: bool
    """The body is a single object, so an error in it fails the whole request."""


def read_feedback(body: bytes, log_format: LogFormat = USUAL_FORMAT) -> FeedbackUpload:
    """`log_format` may give other names to the label and the ids."""
    roles = {name_key(name): role for role, name in log_format.columns.items() if role in _FIELDS}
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
            single = isinstance(parsed, dict)
            records = enumerate([parsed] if single else parsed, 1)
            return FeedbackUpload(_validated(records, roles), single)
    return FeedbackUpload(_validated(_records(body, log_format), {}), single=False)


def _validated(
    records: Iterator[tuple[int, Any]], roles: Mapping[str, str]
) -> Iterator[tuple[int, Feedback | str]]:
    for count, (row, record) in enumerate(records):
        if count == MAX_LABELS:
            raise _too_many()
        if not isinstance(record, dict):
            yield row, 'an item is an object such as {"id": …, "label": …}'
            continue
        try:
            yield row, Feedback.model_validate(_normalised(record, roles))
        except ValidationError as error:
            yield row, describe_invalid(error)


def _normalised(record: dict[str, Any], roles: Mapping[str, str]) -> dict[str, Any]:
    """A record with the schema's keys.

    JSON may spell its keys as a table spells its columns, and a data frame writes nulls.
    """
    if not record.keys() <= _FIELDS:
        given, record, flat = record, {}, {}
        for key, value in given.items():
            if (name := name_key(key)).startswith("group_"):
                flat[key.strip()[len("group_") :]] = value
            else:
                record[roles.get(name, name)] = value
        record.setdefault("input_id", record.get("path"))
        if flat and isinstance(nested := record.get("groups") or {}, dict):
            record["groups"] = flat | nested
    if isinstance(kind := record.pop("kind", None), str):
        kind = kind.strip().lower()
    if kind not in (None, ""):
        record["kind"] = kind
    return record


def _records(body: bytes, log_format: LogFormat) -> Iterator[tuple[int, dict[str, Any]]]:
    from evenhand.core.tables import stream_table

    expect = *COLUMNS, *log_format.named
    for table in stream_table(body, expect=expect, name="the feedback", parquet=False):
        id_, input_id, label = (log_format.find(table, r) for r in ("id", "input_id", "label"))
        if not (id_ or input_id):
            table.require("id", "input_id", "path")
        fields = {
            "label": label or table.require("label"),
            "id": id_,
            "input_id": input_id or table.find("path"),
            "kind": table.find("kind"),
            "groups": table.find("groups"),
        }
        cells = {field: table.texts(column) for field, column in fields.items() if column}
        groups = {name: table.texts(column) for name, column in prefixed(table, "groups?").items()}
        for index, row in enumerate(table.rows.tolist()):
            record: dict[str, Any] = {f: texts[index] for f, texts in cells.items() if texts[index]}
            if own := {name: texts[index] for name, texts in groups.items() if texts[index]}:
                record["groups"] = own
            yield row, record


def _too_many() -> TooLarge:
    return TooLarge(f"send at most {MAX_LABELS:,} labels at a time")
