"""Parses a multipart form in memory, because Starlette's parser would spill inputs to disk."""

from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header

from evenhand.core.errors import BadInput, TooLarge
from evenhand.core.schemas.predictions import MAX_BATCH_ITEMS

MAX_PARTS = 4 * MAX_BATCH_ITEMS
"""A full batch, with groups, a subject and an input id for each file."""


def read_form(body: bytes, content_type: bytes) -> dict[str, list[bytes]]:
    """The values of each field, in the order in which they came."""
    form = _FormCollector()
    try:
        parser = MultipartParser(
            parse_options_header(content_type)[1].get(b"boundary", b""),
            {
                "on_header_field": form.on_header_field,
                "on_header_value": form.on_header_value,
                "on_part_data": form.on_part_data,
                "on_part_end": form.on_part_end,
                "on_end": form.on_end,
            },
        )
        parser.write(body)
    except FormParserError, ValueError:
        raise BadInput("the body is not the multipart form that its boundary promises") from None
    if not form.complete:
        raise BadInput("the multipart form ends before its closing boundary")
    return form.fields


class _FormCollector:
    """Collects a form's fields from the parser's callbacks.

    The parser gets the body in one piece, so no header arrives split.
    """

    def __init__(self) -> None:
        self.fields: dict[str, list[bytes]] = {}
        self.complete = False
        self._parts = 0
        self._in_disposition = False
        self._name = b""
        self._chunks: list[bytes] = []

    def on_header_field(self, data: bytes, start: int, end: int) -> None:
        self._in_disposition = data[start:end].lower() == b"content-disposition"

    def on_header_value(self, data: bytes, start: int, end: int) -> None:
        if self._in_disposition:
            self._name = parse_options_header(data[start:end])[1].get(b"name", b"")

    def on_part_data(self, data: bytes, start: int, end: int) -> None:
        self._chunks.append(data[start:end])

    def on_part_end(self) -> None:
        self._parts += 1
        if self._parts > MAX_PARTS:
            raise TooLarge(f"a batch holds at most {MAX_BATCH_ITEMS} items")
        self.fields.setdefault(self._name.decode("latin-1"), []).append(b"".join(self._chunks))
        self._name, self._chunks = b"", []

    def on_end(self) -> None:
        self.complete = True
