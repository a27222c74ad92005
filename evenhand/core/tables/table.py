"""Rows of a table, whose cells are text until they are asked for as something else."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from evenhand.core.categorical import Categorical
from evenhand.core.errors import BadInput
from evenhand.core.names import name_key
from evenhand.core.tables.cells import as_numbers, as_text, is_empty
from evenhand.core.tables.times import as_times, day_comes_first

SPREADSHEET_DAYS = (40_000, 60_000)
"""A spreadsheet that loses a date's format writes its count of days, in this range."""


class TableFile:
    """The file that a table came from, and what holds for all of that file's pieces."""

    def __init__(self, name: str, reread: Callable[[], Iterator["Table"]]) -> None:
        self.name = name
        self._reread = reread
        self._day_first: dict[str, bool | None] = {}
        self._counts_days: dict[str, bool] = {}

    def day_comes_first(self, column: str) -> bool | None:
        """Whether its dates have the day before the month; None if no row of the file shows it."""
        if column not in self._day_first:
            pieces = (piece for piece in self._reread() if piece.find(column))
            dates = (text for piece in pieces for text in piece.column(column).values)
            self._day_first[column] = day_comes_first(dates)
        return self._day_first[column]

    def may_count_days(self, column: str, times: NDArray[np.float64]) -> bool:
        """Whether its numbers may be a spreadsheet's days. The first `times` given decide it."""
        low, high = SPREADSHEET_DAYS
        return self._counts_days.setdefault(column, bool(low < times.min() and times.max() < high))


@dataclass(frozen=True, slots=True)
class Table:
    """Some or all of a file's rows. A bad cell is refused with its row's number."""

    origin: TableFile
    cells: pa.RecordBatch
    rows: NDArray[np.int64]
    """Each row's number in the file, from 1, as a spreadsheet or an editor shows it."""
    refusals: dict[int, str] | None = None
    """The reason for each bad row, by index. None unless the table is `lenient`."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def names(self) -> list[str]:
        """The columns, as the header spells them."""
        return list(self.cells.schema.names)

    def find(self, *names: str) -> str | None:
        """The header's spelling of the first of `names` that it has, in any case or spacing."""
        spellings = self.names
        for name in names:
            found = [spelt for spelt in spellings if name_key(spelt) == name_key(name)]
            if len(found) > 1:
                raise BadInput(f"{self.origin.name} has {len(found)} columns called {name}")
            if found:
                return found[0]
        return None

    def require(self, *names: str) -> str:
        if found := self.find(*names):
            return found
        raise BadInput(f"{self.origin.name} has no column {' or '.join(names)}; {self.listing()}")

    def listing(self) -> str:
        shown = [repr(name[:40]) for name in self.names[:12]] + ["…"] * (len(self.names) > 12)
        return f"its columns are {', '.join(shown)}" if shown else "it has no columns"

    def where(self, index: int) -> str:
        return f"{self.origin.name}, row {self.rows[index]}"

    def take(self, indices: NDArray[np.intp]) -> Self:
        """The rows at these indices, which must rise."""
        if len(indices) == len(self):
            return self
        return replace(self, cells=self.cells.take(indices), rows=self.rows[indices])

    def is_blank(self, name: str) -> bool:
        """Whether no row has anything in this column."""
        return bool(is_empty(self._cells(name)).all())

    def lenient(self) -> Self:
        """The same rows, but bad ones are noted in `refusals`, by index, and nothing is raised."""
        return replace(self, refusals={})

    def refuse(self, bad: NDArray[np.bool_], reason: str | Callable[[int], str]) -> None:
        """Raise for the first bad row, or note them all. `reason` may take the row's index."""
        for index in np.flatnonzero(bad).tolist():
            message = reason if isinstance(reason, str) else reason(index)
            if self.refusals is None:
                raise BadInput(f"{self.where(index)}: {message}")
            self.refusals.setdefault(index, message)

    def quote(self, name: str, index: int) -> str:
        """One cell, for a message."""
        cell = self._cells(name)[index].as_py()
        return repr("" if cell is None else str(cell)[:60])

    def texts(self, name: str) -> list[str]:
        """Trimmed; an empty cell is an empty string."""
        texts: list[str] = self._text(name).to_pylist()
        return texts

    def column(self, name: str) -> Categorical:
        encoded = self._text(name).dictionary_encode()
        distinct = Categorical.of(encoded.dictionary.to_pylist())
        return Categorical(distinct.codes[encoded.indices.to_numpy()], distinct.values)

    def numbers(self, name: str) -> NDArray[np.float64]:
        """Finite numbers, and NaN for an empty cell."""
        return self._checked(name, as_numbers(self._cells(name)), "a number")

    def times(self, name: str) -> NDArray[np.float64]:
        """Seconds since the epoch, and NaN for an empty cell."""
        times = as_times(self._cells(name), lambda date: self._day_first(name, date))
        known = times[~np.isnan(times)]
        if len(known) and self.origin.may_count_days(name, known):
            self.refuse(
                ~np.isnan(times),
                lambda index: (
                    f"{name} is {self.quote(name, index)}, which may be seconds or a spreadsheet's"
                    " count of days; format the column as a date and time"
                ),
            )
        return self._checked(name, times, "a time such as 2027-02-01T13:30:00+01:00")

    def _cells(self, name: str) -> pa.Array:
        index = self.cells.schema.get_field_index(name)
        cells = self.cells.column(self.require(name) if index < 0 else index)
        if pa.types.is_nested(cells.type):
            raise BadInput(f"{self.origin.name}: column {name} holds lists, not single values")
        return cells

    def _text(self, name: str) -> pa.Array:
        try:
            return as_text(self._cells(name))
        except pa.ArrowException as error:
            raise BadInput(f"{self.origin.name}: column {name} is not text: {error}") from None

    def _checked(self, name: str, values: NDArray[np.float64], kind: str) -> NDArray[np.float64]:
        finite = np.isfinite(values)
        if finite.all():
            return values
        self.refuse(
            ~finite & ~is_empty(self._cells(name)),
            lambda index: f"{name} is {self.quote(name, index)}, which is not {kind}",
        )
        return np.where(finite, values, np.nan)

    def _day_first(self, name: str, date: str) -> bool:
        day_first = self.origin.day_comes_first(name)
        if day_first is None:
            index = next((i for i, text in enumerate(self.texts(name)) if date in text), 0)
            raise BadInput(
                f"{self.where(index)}: {date} may have the day or the month first, and no other"
                " row shows which; write dates as 2027-02-01"
            )
        return day_first
