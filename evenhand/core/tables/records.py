"""JSON Lines, or one JSON list of objects, as columns."""

import codecs
import io
import json
from collections.abc import Iterator, Sequence
from itertools import chain, repeat
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.json

from evenhand.core.errors import BadInput, TooLarge
from evenhand.core.tables.delimited import BLOCK_BYTES, Piece, open_bytes

MAX_EXACT_INTEGER = 10**10
"""Arrow writes a larger float with an exponent, which would spoil an id."""
MAX_CELLS = 10_000_000
"""In one piece. For objects that share no keys, cells grow with the square of the rows."""


def read_json_lines(file: pa.NativeFile, name: str) -> Iterator[Piece]:
    """Arrow reads a block that has the schema of the one before; others are read line by line."""
    reader, schema, first, size = io.BufferedReader(file), None, 1, BLOCK_BYTES
    while block := reader.read(size) + reader.readline():
        if cells := schema and _read_with_schema(block, schema):
            yield cells, np.arange(first, first + len(cells))
            first, size = first + len(cells), 4 * BLOCK_BYTES
            continue
        lines = io.StringIO(block.decode("utf-8-sig"), newline=None).readlines()
        rows = [row for row, line in enumerate(lines, first) if not line.isspace()]
        try:
            records = [orjson.loads(lines[row - first]) for row in rows]
        except orjson.JSONDecodeError:
            records = [_loads(lines[row - first], name, row) for row in rows]
        yield (piece := as_piece(records, rows, name))
        schema, first, size = piece[0].schema, first + len(lines), BLOCK_BYTES


def _read_with_schema(block: bytes, schema: pa.Schema) -> pa.RecordBatch | None:
    """None unless every line is one object, with no new key and no value of a new type."""
    lines = block.count(b"\n{") + block.startswith(b"{")
    if lines != block.count(b"\n") or lines * len(schema) > len(block):
        return None
    try:
        table = pyarrow.json.read_json(
            open_bytes(block),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1),
            pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
        )
        table.validate(full=True)
    except pa.ArrowException:
        return None
    return table.combine_chunks().to_batches()[0] if len(table) == lines > 0 else None


def read_json_list(file: pa.NativeFile, name: str) -> Iterator[Piece]:
    records = _loads(codecs.decode(file.read(), "utf-8-sig"), name, 1)
    yield as_piece(records, range(1, len(records) + 1), name)


def as_piece(records: Sequence[Any], rows: Sequence[int], name: str) -> Piece:
    if set(map(type, records)) - {dict}:
        row = next(row for row, one in zip(rows, records, strict=True) if type(one) is not dict)
        raise BadInput(f"{name}, row {row}: it is not a JSON object")
    columns = _columns(records, name)
    return pa.RecordBatch.from_pydict(columns), np.array(rows if columns else [], np.int64)


def _loads(text: str, name: str, row: int) -> Any:
    """The standard parser also takes the NaN that Python writes."""
    try:
        return json.loads(text.rstrip())
    except json.JSONDecodeError as error:
        raise BadInput(f"{name}, row {row + error.lineno - 1}: not JSON: {error.msg}") from None
    except (ValueError, RecursionError):
        raise BadInput(f"{name}, row {row}: the JSON is too deep or too long") from None


def _columns(records: Sequence[dict[str, Any]], name: str, prefix: str = "") -> dict[str, pa.Array]:
    """An object inside a row gives columns too: `{"group": {"site": …}}` is `group_site`."""
    keys = dict.fromkeys(chain.from_iterable(records))
    if len(keys) * len(records) > MAX_CELLS:
        raise TooLarge(f"{name} has {len(keys):,} different keys, which is too many for a table")
    columns: dict[str, pa.Array] = {}
    for key in keys:
        values = list(map(dict.get, records, repeat(key)))
        kinds = set(map(type, values)) - {type(None)}
        if kinds == {dict} and not prefix:
            columns |= _columns([value or {} for value in values], name, f"{key}_")
        elif kinds <= {str}:
            columns[prefix + key] = pa.array(values, pa.string())
        elif kinds == {float}:
            columns[prefix + key] = pa.array(values, pa.float64())
        elif (
            kinds <= {int, float}
            and max(map(abs, filter(None, values)), default=0) < MAX_EXACT_INTEGER
        ):
            columns[prefix + key] = pa.array(values, pa.float64() if float in kinds else pa.int64())
        else:
            columns[prefix + key] = pa.array(map(_text, values), pa.string())
    return columns


def _text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return None if value != value else json.dumps(value).removesuffix(".0")
