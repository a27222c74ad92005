"""CSV and its relatives, in pieces of bounded size."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from evenhand.core.errors import BadInput
from evenhand.core.tables.cells import as_mask, as_text
from evenhand.core.tables.header import Header
from evenhand.core.tables.spreadsheets import unguard

BLOCK_BYTES = 1 << 20
CELLS_AT_ONCE = 100_000

Piece = tuple[pa.RecordBatch, NDArray[np.int64]]
"""Cells, and their rows' numbers."""


def open_bytes(content: bytes) -> pa.NativeFile:
    """A copy in Arrow's own memory.

    Arrow's reading thread may be the last to let go of a buffer. Freeing one of Python's takes the
    interpreter's lock, which aborts a process that is already exiting.
    """
    copy = pa.allocate_buffer(len(content))
    pa.FixedSizeBufferWriter(copy).write(content)
    return pa.BufferReader(copy)


def read_delimited(
    open_file: Callable[[], pa.NativeFile], head: bytes, header: Header, name: str
) -> Iterator[Piece]:
    """Arrow reads while the rows are regular; `csv` takes over from the first that is not."""
    row = header.row + 1
    yield (
        pa.record_batch([pa.array([], pa.string())] * len(header.names), header.names),
        np.arange(0),
    )
    spaced_quote = rf'[{header.separator}] +"[^"{header.separator}\r\n]'
    if not re.search(spaced_quote.encode(), head):
        try:
            for columns in _regular(open_file(), header):
                yield _piece(columns, header, row)
                row += len(columns[0])
            return
        except pa.ArrowInvalid:
            pass
    for columns in _irregular(open_file(), header, row, name):
        yield _piece(columns, header, row)
        row += len(columns[0])


def _regular(file: pa.NativeFile, header: Header) -> Iterator[list[pa.Array]]:
    file.read(header.end)
    places = [str(place) for place in range(len(header.names))]
    for batch in pyarrow.csv.open_csv(
        file,
        pyarrow.csv.ReadOptions(column_names=places, block_size=BLOCK_BYTES, use_threads=False),
        pyarrow.csv.ParseOptions(
            delimiter=header.separator, newlines_in_values=True, ignore_empty_lines=False
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(places, pa.string())),
    ):
        # Arrow lets a quote that is never closed swallow the rest of the file; `csv` objects.
        if len(batch) and "\n" in batch.columns[-1][-1].as_py():
            raise pa.ArrowInvalid
        yield batch.columns


def _irregular(
    file: pa.NativeFile, header: Header, start: int, name: str
) -> Iterator[list[pa.Array]]:
    file.read(header.end)
    text = io.TextIOWrapper(io.BufferedReader(file), "utf-8", newline="")
    reader = csv.reader(text, delimiter=header.separator, skipinitialspace=True, strict=True)
    width, row = len(header.names), header.row
    held: list[list[str]] = []
    try:
        for row, cells in islice(enumerate(reader, header.row + 1), start - header.row - 1, None):
            if len(cells) > width and "".join(cells[width:]).strip():
                raise BadInput(
                    f"{name}, row {row}: it has {len(cells)} cells and the header has {width};"
                    f" put quotes around a cell that holds {header.separator!r}"
                )
            held.append(cells[:width] + [""] * (width - len(cells)))
            if len(held) * width >= CELLS_AT_ONCE:
                yield [pa.array(column, pa.string()) for column in zip(*held, strict=True)]
                held = []
    except csv.Error as error:
        raise BadInput(
            f"{name}, row {max(row + 1, start)}: a quote is unmatched or a cell too long ({error})"
        ) from None
    if held:
        yield [pa.array(column, pa.string()) for column in zip(*held, strict=True)]


def _piece(columns: list[pa.Array], header: Header, first_row: int) -> Piece:
    """Without its empty rows, and without the header where joined files repeat it."""
    count = len(columns[0])
    empty, repeated = np.ones(count, np.bool_), np.ones(count, np.bool_)
    for column, title in zip(columns, header.names, strict=True):
        if not (empty | repeated).any():
            break
        text = as_text(column)
        empty &= as_mask(pc.equal(text, ""))
        repeated &= as_mask(pc.equal(pc.utf8_ltrim(text, "\ufeff"), title))
    kept = ~(empty | repeated)
    cells = pa.record_batch([unguard(column) for column in columns], header.names)
    return cells if kept.all() else cells.filter(kept), first_row + np.flatnonzero(kept)
