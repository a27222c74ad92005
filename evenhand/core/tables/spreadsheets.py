"""Writes CSV that is safe from formula injection, and that reads back unchanged."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import pyarrow as pa
import pyarrow.compute as pc

FORMULA = r"'*\s*[=+\-@]"
ROWS_AT_ONCE = 2_000

_needs_guard = re.compile(rf"(?!-\d+(\.\d+)?\Z){FORMULA}", re.ASCII).match


def write_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[bytes]:
    """UTF-8 in pieces. A cell that a spreadsheet would run gets an apostrophe before it."""
    remaining = chain([header], rows)
    while some := list(islice(remaining, ROWS_AT_ONCE)):
        text = io.StringIO()
        csv.writer(text).writerows(
            [f"'{cell}" if isinstance(cell, str) and _needs_guard(cell) else cell for cell in row]
            for row in some
        )
        yield text.getvalue().encode()


def unguard(cells: pa.Array) -> pa.Array:
    """Take off the apostrophes that `write_csv` puts on."""
    if not pc.any(pc.starts_with(cells, "'")).as_py():
        return cells
    return pc.replace_substring_regex(cells, f"^'({FORMULA})", r"\1")
