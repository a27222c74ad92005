"""Finds the header and the separator of delimited text, below any title."""

import csv
import fnmatch
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from evenhand.core.names import name_key

SEPARATORS = ",;\t|"
LINES_SEARCHED = 50


@dataclass(frozen=True, slots=True)
class Header:
    """The header row of delimited text."""

    names: tuple[str, ...]
    separator: str
    row: int
    """Counted from 1."""
    end: int
    """The offset of the first byte below it."""


def find_header(head: bytes, expect: Collection[str]) -> Header:
    """The line with the most `expect`ed names; failing that, the first of the commonest width."""
    lines = head.splitlines(keepends=True)[:LINES_SEARCHED]
    expected = re.compile("|".join(fnmatch.translate(name_key(name)) for name in expect) or "(?!)")
    candidates: list[tuple[int, Header]] = []
    end = 0
    for row, line in enumerate(lines, 1):
        end += len(line)
        text = line.decode("utf-8-sig", "replace")
        headers = [Header(_names(text, mark), mark, row, end) for mark in SEPARATORS]
        scored = [(sum(bool(expected.match(name_key(n))) for n in h.names), h) for h in headers]
        known, header = max(scored, key=lambda pair: (pair[0], len(pair[1].names)))
        if known > 1:
            return header
        candidates.append((known, header))
    shapes = Counter((h.separator, len(h.names)) for _, h in candidates if h.names)
    separator, width = max(shapes, key=lambda shape: (shapes[shape], shape[1]), default=(",", 1))

    def rank(candidate: tuple[int, Header]) -> tuple[int, bool]:
        known, header = candidate
        return known, header.separator == separator and len(header.names) >= width

    return max(candidates, key=rank)[1]


def _names(line: str, separator: str) -> tuple[str, ...]:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return ()
    names = [cell.strip() for cell in cells]
    while names and not names[-1]:
        names.pop()
    return tuple(names)
