"""Extracts the inputs from a request's body: a bare file, a multipart form or JSON.

The body itself decides which it is, because callers' Content-Type is so often wrong: curl says
"form" unless it is told otherwise.
"""

import binascii
import contextlib
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from pydantic import ValidationError

from evenhand.core.errors import BadInput, TooLarge, describe_invalid
from evenhand.core.schemas.predictions import (
    MAX_BATCH_ITEMS,
    BatchUpload,
    FileUpload,
    InputMetadata,
    TextUpload,
)
from evenhand.monitoring.worker.context import InputContext
from evenhand.service.http import context, limits
from evenhand.service.http.forms import read_form
from evenhand.service.inputs.allowance import claim

JSON_OBJECT = re.compile(rb"\s*\{")
URL_SAFE_TO_STANDARD = bytes.maketrans(b"-_", b"+/")


class RawInput(NamedTuple):
    """One input as it was uploaded: its bytes, not yet decoded, and its context."""

    data: bytes
    context: InputContext


class UploadParser:
    """Parses the bodies of prediction requests, for a model that takes either text or files."""

    def __init__(self, *, text: bool) -> None:
        self._text = text
        self._schema = TextUpload if text else FileUpload
        self._field = "text" if text else "data"

    def parse_one(
        self, body: bytes, headers: Mapping[bytes, bytes], defaults: InputContext
    ) -> RawInput:
        if _is_form(body, headers):
            first, *others = self._form(body, headers, defaults)
            if others:
                raise BadInput("this route takes one file; send several to /predict/batch")
            if isinstance(first, BadInput):
                raise first
            return first
        if self._is_json(body, headers):
            return self._upload(_parsed(self._schema, body), defaults)
        return RawInput(body, defaults)

    def is_bare(self, body: bytes, headers: Mapping[bytes, bytes]) -> bool:
        """Whether the body is the input itself, so that there is nothing to parse."""
        if body[:1].isspace():  # finding the end of the space could take long
            return False
        return not (_is_form(body, headers) or self._is_json(body, headers))

    def parse_batch(
        self, body: bytes, headers: Mapping[bytes, bytes], defaults: InputContext
    ) -> list[RawInput | BadInput]:
        """The items of a batch in order, with the reason in place of each that is malformed."""
        if _is_form(body, headers):
            return self._form(body, headers, defaults)
        if not JSON_OBJECT.match(body):
            raise BadInput('send a multipart form of `file` fields, or JSON {"items": […]}')
        batch = _parsed(BatchUpload, body)
        defaults = context.merged(batch, defaults)
        _check_batch(len(batch.items), defaults)
        return [self._item(item, defaults) for item in batch.items]

    def _is_json(self, body: bytes, headers: Mapping[bytes, bytes]) -> bool:
        """No image or sound starts with a brace. A text can, so there Content-Type is read too."""
        if self._text:
            content_type = headers.get(b"content-type", b"").lower()
            if content_type.startswith((b"text/plain", b"application/json")):
                return content_type.startswith(b"application/json")
        return JSON_OBJECT.match(body) is not None

    def _item(self, item: Any, defaults: InputContext) -> RawInput | BadInput:
        try:
            if isinstance(item, str):
                return RawInput(item.encode() if self._text else _from_base64(item), defaults)
            return self._upload(self._schema.model_validate(item), defaults)
        except ValidationError as error:
            return BadInput(describe_invalid(error))
        except BadInput as error:
            return error

    def _upload(self, upload: InputMetadata, defaults: InputContext) -> RawInput:
        content: str = getattr(upload, self._field)
        data = content.encode() if self._text else _from_base64(content)
        return RawInput(data, context.merged(upload, defaults))

    def _form(
        self, body: bytes, headers: Mapping[bytes, bytes], defaults: InputContext
    ) -> list[RawInput | BadInput]:
        claim(2 * len(body))
        fields = read_form(body, headers[b"content-type"])
        files = fields.pop("file", None) or (self._text and fields.pop("text", None))
        if not files:
            raise BadInput("the form has no field named `file`")
        for name, values in fields.items():
            if name not in InputMetadata.model_fields:
                raise BadInput(f"the form has a field {name[:40]!r}, which this route cannot use")
            if len(values) not in (1, len(files)):
                raise BadInput(f"give `{name}` once for all the files, or once for each")
        all_json = headers.get(b"user-agent", b"").startswith(b"BentoML HTTP Client")
        shared = {name: values[0] for name, values in fields.items() if len(values) == 1}
        defaults = context.from_form(shared, defaults, all_json=all_json)
        _check_batch(len(files), defaults)
        per_file = {name: values for name, values in fields.items() if len(values) > 1}
        if not per_file:
            return [RawInput(file, defaults) for file in files]
        uploads: list[RawInput | BadInput] = []
        for index, file in enumerate(files):
            own = {name: values[index] for name, values in per_file.items()}
            try:
                uploads.append(RawInput(file, context.from_form(own, defaults, all_json=all_json)))
            except BadInput as error:
                uploads.append(error)
        return uploads


def _is_form(body: bytes, headers: Mapping[bytes, bytes]) -> bool:
    return headers.get(b"content-type", b"")[:10].lower() == b"multipart/" and (
        body[:8].lstrip().startswith(b"--")
    )


def _check_batch(items: int, shared: InputContext) -> None:
    if items > MAX_BATCH_ITEMS:
        raise TooLarge(f"a batch holds at most {MAX_BATCH_ITEMS} items, and this has {items}")
    if items > 1 and shared.input_id:
        raise BadInput("an input id names one input: give each item of a batch its own")


def _parsed[Schema: InputMetadata](schema: type[Schema], body: bytes) -> Schema:
    claim(4 * len(body))  # the body, its strings, and what they decode to with a copy to tidy
    if len(body) > limits.MAX_JSON_VALUES and sum(map(body.count, b",[{")) > limits.MAX_JSON_VALUES:
        raise TooLarge(f"the JSON has over {limits.MAX_JSON_VALUES:,} commas and brackets")
    try:
        return schema.model_validate_json(body)
    except ValidationError as error:
        raise BadInput(describe_invalid(error)) from None


def _from_base64(text: str) -> bytes:
    """Either alphabet, wrapped in lines or not, padded or not."""
    with contextlib.suppress(ValueError):  # most need no tidying, which costs as much again
        return binascii.a2b_base64(text, strict_mode=True)
    data = text.encode()
    if data.startswith(b"data:"):
        data = data.partition(b",")[2]
    data = data.translate(URL_SAFE_TO_STANDARD, b" \t\r\n")
    try:
        return binascii.a2b_base64(data + b"=" * (-len(data) % 4), strict_mode=True)
    except binascii.Error:
        raise BadInput("data: not base64. Send the file itself; no URL is ever fetched") from None
