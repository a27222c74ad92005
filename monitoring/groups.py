"""Turns the groups that callers write into a bounded set of clean ones."""

import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from monitoring.log import MISSING, UNKNOWN, Column, Log
from monitoring.tolerances import Tolerances

OTHER = "other"
"""The group of a row whose value came after the attribute was full."""
CROSS = "&"
"""Joins the names and the values of an intersection, as in `sex&age` = `female&young`."""
MAX_LENGTH = 64
MEASURED = {"lighting": ("dark", "normal", "bright")}
"""Groups that the service measures itself. Junk cannot crowd them out."""


def normalise(text: str) -> str:
    """One spelling for all that differ only in letter case, spacing or Unicode form."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return " ".join(folded.split())[:MAX_LENGTH].rstrip()


class Groups:
    """The groups of one model version. Places go to declared values, then to the first comers.

    Codes are stable: `values[attribute]` only grows, and `UNKNOWN` is always its first entry.
    """

    def __init__(
        self, tolerances: Tolerances, values: Mapping[str, Iterable[str]] | None = None
    ) -> None:
        self._limits = tolerances
        self._declared = {name: set(known) for name, known in MEASURED.items()}
        for name, known in tolerances.groups.items():
            self._declared.setdefault(normalise(name), set()).update(map(normalise, known))
        self._crossings: dict[str, list[str]] = {}
        for names in tolerances.intersections:
            parts = [normalise(name) for name in names]
            self._crossings[normalise(CROSS.join(parts))] = parts
            for part in parts:
                self._declared.setdefault(part, set())
        self._codes = {
            name: {value: code for code, value in enumerate(known)}
            for name, known in (values or {}).items()
        }

    @property
    def values(self) -> dict[str, tuple[str, ...]]:
        """Every group admitted so far, by attribute, in the order of their codes."""
        return {name: tuple(codes) for name, codes in self._codes.items()}

    def admit(self, log: Log) -> Log:
        """The log with a column for every attribute seen so far, and no cell `MISSING`."""
        given: dict[str, Column] = {}
        for written, column in log.groups.items():
            name = normalise(written)
            if name and name not in self._crossings and self._has_place(name, column):
                given[name] = _overlay(given.get(name), self._recode(name, column))
        for name, parts in self._crossings.items():
            if any(part in given for part in parts):
                self._codes.setdefault(name, {UNKNOWN: 0})
                given[name] = self._recode(name, _cross([given.get(p) for p in parts], len(log)))
        absent = np.zeros(len(log), np.int32)
        columns = {
            name: Column(given[name].codes if name in given else absent, values)
            for name, values in self.values.items()
        }
        return replace(log, groups=columns)

    def _has_place(self, name: str, column: Column) -> bool:
        if name in self._codes:
            return True
        taken = self._codes.keys() - self._declared.keys() - self._crossings.keys()
        if name not in self._declared and len(taken) >= self._limits.max_attributes:
            return False
        if (column.codes == MISSING).all():
            return False
        self._codes[name] = {UNKNOWN: 0}
        return True

    def _recode(self, name: str, column: Column) -> Column:
        """Values are admitted in the order of their first rows, so batching changes nothing."""
        codes = self._codes[name]
        spelt = [normalise(value) or UNKNOWN for value in column.values] + [UNKNOWN]
        if not codes.keys() >= set(spelt):
            present, first = np.unique(column.codes, return_index=True)
            self._make_places(name, [spelt[code] for code in present[np.argsort(first)].tolist()])
        table = np.array([codes.get(value, codes.get(OTHER, 0)) for value in spelt], np.int32)
        return Column(table[column.codes], tuple(codes))

    def _make_places(self, name: str, values: list[str]) -> None:
        codes = self._codes[name]
        free = self._limits.max_groups - sum(not self._is_declared(name, v) for v in codes)
        for value in values:
            if value in codes:
                continue
            if not self._is_declared(name, value):
                free -= 1
                value = value if free >= 0 else OTHER
            codes.setdefault(value, len(codes))

    def _is_declared(self, name: str, value: str) -> bool:
        if value in (UNKNOWN, OTHER):
            return True
        if name not in self._crossings:
            return value in self._declared.get(name, ())
        parts, cells = self._crossings[name], value.split(CROSS)
        return len(parts) == len(cells) and all(map(self._is_declared, parts, cells))


def _overlay(under: Column | None, over: Column) -> Column:
    """Two spellings of one attribute, as a single column."""
    if under is None:
        return over
    return Column(np.where(over.codes > 0, over.codes, under.codes), over.values)


def _cross(parts: list[Column | None], rows: int) -> Column:
    """The intersection of admitted columns; missing wherever one of them is unknown."""
    columns = [part for part in parts if part is not None]
    if len(columns) < len(parts):
        return Column(np.full(rows, MISSING, np.int32), ())
    shape = [len(column.values) for column in columns]
    joint = np.ravel_multi_index([column.codes for column in columns], shape)
    present, codes = np.unique(joint, return_inverse=True)
    values = tuple(
        CROSS.join(c.values[i] for c, i in zip(columns, cell, strict=True)) if all(cell) else ""
        for cell in zip(*np.unravel_index(present, shape), strict=True)
    )
    return Column(codes.astype(np.int32), values)
