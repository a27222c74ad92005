"""Opens a table of any format, which is recognised by its content and not by its name."""

import codecs
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from evenhand.core.errors import BadInput, TooLarge
from evenhand.core.tables.cells import as_text
from evenhand.core.tables.delimited import (
    BLOCK_BYTES,
    CELLS_AT_ONCE,
    Piece,
    open_bytes,
    read_delimited,
)
from evenhand.core.tables.header import find_header
from evenhand.core.tables.records import MAX_CELLS, read_json_lines, read_json_list
from evenhand.core.tables.table import Table, TableFile

type Source = Path | bytes | pa.Table

MAX_COLUMNS = 20_000


def stream_table(
    source: Source, *, expect: Collection[str] = (), name: str | None = None, parquet: bool = True
) -> Iterator[Table]:
    """CSV, TSV, JSON Lines or Parquet, in pieces of bounded size, with no empty rows.

    `expect` has names of columns, or patterns such as `score_*`, which distinguish the header from
    a title above it. There is at least one piece, which may have no rows. In JSON, pieces may
    differ in their columns. `name` is what messages call the file. Set `parquet=False` for
    uploads: a few bytes of it can unpack to any size.
    """
    name = name or source_name(source, "the table")
    origin = TableFile(name, partial(stream_table, source, expect=expect, name=name))
    try:
        for cells, rows in _pieces(rereadable(source), expect, name, parquet):
            yield Table(origin, cells, rows)
    except UnicodeError:
        raise BadInput(f"{name} is not UTF-8 text; save it as CSV UTF-8") from None
    except (OSError, pa.ArrowException) as error:
        raise BadInput(f"{name} cannot be read: {error}") from None


def read_table(source: Source, *, expect: Collection[str] = (), name: str | None = None) -> Table:
    """The whole of `stream_table` as one table."""
    pieces = list(stream_table(source, expect=expect, name=name))
    pieces = [piece for piece in pieces if len(piece)] or pieces
    batches = [piece.cells for piece in pieces]
    if any(batch.schema != batches[0].schema for batch in batches):
        names = list(dict.fromkeys(name for piece in pieces for name in piece.names))
        batches = [_as_text_columns(batch, names) for batch in batches]
    rows = np.concatenate([piece.rows for piece in pieces])
    return replace(pieces[0], cells=pa.concat_batches(batches), rows=rows)


def source_name(source: Source, otherwise: str) -> str:
    return str(source) if isinstance(source, Path) else otherwise


def rereadable(source: Source) -> Source:
    """The source itself or, for a pipe, all that it holds."""
    if not isinstance(source, Path) or source.is_file():
        return source
    if source.is_dir() or not source.exists():
        raise BadInput(f"there is no file {source}")
    return source.read_bytes()


def _open(source: Path | bytes) -> pa.NativeFile:
    """Arrow decompresses a file whose name ends in .gz, .bz2, .lz4 or .zst."""
    return open_bytes(source) if isinstance(source, bytes) else pa.input_stream(source)


def _pieces(source: Source, expect: Collection[str], name: str, parquet: bool) -> Iterator[Piece]:
    if not isinstance(source, Path | bytes):
        return _arrow_pieces(source.schema, source.to_batches(_rows_at_once(source.schema)))
    with _open(source) as file:
        head = file.read(BLOCK_BYTES)
    start = head.removeprefix(codecs.BOM_UTF8).lstrip()
    if not start:
        raise BadInput(f"{name} is empty")
    if head.startswith(b"PAR1"):
        if not parquet:
            raise BadInput(f"{name}: Parquet is not taken here; send CSV or JSON")
        return _read_parquet(_open(source))
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise BadInput(f"{name} is a workbook or an archive; save the table as CSV UTF-8")
    if start.startswith(b"\x1f\x8b"):
        raise BadInput(f"{name} is compressed; unpack it, or give a file whose name ends in .gz")
    if start.startswith(b"{"):
        return read_json_lines(_open(source), name)
    if re.match(rb"\[\s*[{\]]", start):
        return read_json_list(_open(source), name)
    header = find_header(head, expect)
    codecs.decode(head[: header.end])
    if not 0 < len(header.names) <= MAX_COLUMNS:
        raise BadInput(f"{name} has no header row of 1 to {MAX_COLUMNS:,} columns")
    if re.search(rb'"\s*:[^\r\n]*\s*\Z', head[max(header.end - 200, 0) : header.end]):
        raise BadInput(f"{name}, row 1: there is text before the JSON; remove it")
    # Short rows are filled up, so blank lines under a wide header would cost more than their bytes.
    text = source if isinstance(source, bytes) else head
    lines = max(text.count(b"\n"), text.count(b"\r"))
    if lines * len(header.names) > MAX_CELLS + 2 * len(text):
        raise TooLarge(f"{name} has {len(header.names):,} columns, and most rows are far shorter")
    return read_delimited(partial(_open, source), head, header, name)


def _read_parquet(file: pa.NativeFile) -> Iterator[Piece]:
    import pyarrow.parquet

    parquet = pyarrow.parquet.ParquetFile(file, pre_buffer=False, buffer_size=1 << 16)
    schema = parquet.schema_arrow
    return _arrow_pieces(schema, parquet.iter_batches(_rows_at_once(schema), use_threads=False))


def _rows_at_once(schema: pa.Schema) -> int:
    return max(4 * CELLS_AT_ONCE // max(len(schema), 1), 1_000)


def _arrow_pieces(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[Piece]:
    yield _flat(pa.RecordBatch.from_pylist([], schema)), np.arange(0)
    row = 1
    for batch in batches:
        yield _flat(batch), np.arange(row, row + len(batch))
        row += len(batch)


def _flat(batch: pa.RecordBatch) -> pa.RecordBatch:
    """A struct's fields as columns, and categories as their values."""
    batch.validate(full=True)
    names: list[str] = []
    columns: list[pa.Array] = []
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        nested = pa.types.is_struct(column.type)
        names += [f"{name}_{field.name}" for field in column.type] if nested else [name]
        columns += column.flatten() if nested else [column]
    plain = [c.dictionary_decode() if pa.types.is_dictionary(c.type) else c for c in columns]
    return pa.record_batch(plain, names)


def _as_text_columns(batch: pa.RecordBatch, names: list[str]) -> pa.RecordBatch:
    blank = pa.nulls(len(batch))
    given = dict(zip(batch.schema.names, batch.columns, strict=True))
    return pa.record_batch([as_text(given.get(name, blank)) for name in names], names)
