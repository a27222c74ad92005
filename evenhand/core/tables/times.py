"""The usual spellings of time, as seconds since the epoch. A time with no zone is in UTC."""

import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser
from numpy.typing import NDArray

from evenhand.core.tables.cells import as_mask, as_numbers, as_text

CLOCK = (
    r"(?i)^(?P<date>.*?)(?:^|[\s,:_]+|T)(?P<hour>\d{1,2}):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d[.,]?\d*))?\s*(?P<half>[ap]\.?m\b\.?|)(?P<rest>.*)$"
)
COMPACT_DATE = r"^(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(\d{6})?$"
YEAR_LAST = re.compile(r"\b(?<![./-])(\d\d?)([./-])(\d\d?)\2(\d{4}|\d\d)(?!\d)")
MAX_SECONDS = 1e10
"""The year 2286. A larger number counts milliseconds, microseconds or nanoseconds."""


def as_times(cells: pa.Array, day_first: Callable[[str], bool]) -> NDArray[np.float64]:
    """NaN where a cell holds no time. `day_first` is asked about a date such as 01/02/2027."""
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        return _seconds(cells, pa.timestamp("us", getattr(cells.type, "tz", None)))
    text = as_text(cells)
    given = pc.if_else(pc.equal(text, ""), None, text)
    for kind in (pa.timestamp("ns", "UTC"), pa.timestamp("ns")):
        try:
            _seconds(given[:1], kind)
            return _seconds(given, kind)
        except pa.ArrowInvalid:
            continue
    text = pc.utf8_normalize(text, "NFKC")
    times = np.where(
        as_mask(pc.match_substring_regex(text, COMPACT_DATE)), np.nan, as_numbers(text)
    )
    for _ in ("milliseconds", "microseconds", "nanoseconds"):
        times = np.where(times > MAX_SECONDS, times / 1000, times)
    written = np.isnan(times) & as_mask(pc.not_equal(text, ""))
    if written.any():
        times[written] = _written(text.filter(written), day_first)
    return np.where(np.abs(times) <= MAX_SECONDS, times, np.nan)


def day_comes_first(dates: Iterable[str]) -> bool | None:
    """What the first date with a day past the 12th shows; None if there is none."""
    for match in filter(None, map(YEAR_LAST.search, dates)):
        if max(int(match[1]), int(match[3])) > 12:
            return int(match[1]) > 12
    return None


def _seconds(cells: pa.Array, kind: pa.DataType) -> NDArray[np.float64]:
    ticks = as_numbers(cells.cast(kind, safe=False).cast(pa.int64()))
    return ticks / {"us": 1e6, "ns": 1e9}[kind.unit]


def _written(text: pa.Array, day_first: Callable[[str], bool]) -> NDArray[np.float64]:
    """Arrow reads the clock of every row, and dateutil each distinct date and zone."""
    parts = pc.extract_regex(text, CLOCK)
    date, hour, minute, second, half, rest = parts.flatten()
    days = pc.coalesce(pc.binary_join_element_wise(date, rest, " 00:00 "), text).dictionary_encode()
    midnights = np.array([_parse(day, day_first) for day in days.dictionary.to_pylist()])
    hours, minutes, seconds = (np.nan_to_num(as_numbers(part)) for part in (hour, minute, second))
    half = pc.ascii_lower(half).fill_null("")
    hours = np.where(as_mask(pc.equal(half, "")), hours, hours % 12)
    hours = hours + 12 * as_mask(pc.starts_with(half, "p"))
    clock = hours * 3600 + minutes * 60 + seconds
    valid = (clock <= 86_400) & (minutes < 60) & (seconds < 61)
    return np.asarray(np.where(valid, midnights[days.indices.to_numpy()] + clock, np.nan))


def _parse(day: str, day_first: Callable[[str], bool]) -> float:
    european = False
    if match := YEAR_LAST.search(day):
        shown = True if match[2] == "." or int(match[1]) == int(match[3]) else None
        shown = shown or day_comes_first([day])
        european = day_first(match[0]) if shown is None else shown
    # dateutil reads GMT+2 as POSIX does, two hours behind; people mean two hours ahead.
    day = re.sub(r"(GMT|UTC)\s*(?=[+-])|\[.*\]$|\(.*\)$", "", day[:100])
    try:
        moment = parser.parse(day, default=datetime.min, dayfirst=european, tzinfos=_zone)
        return (
            np.nan if moment.year == 1 else moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        )
    except (ValueError, ArithmeticError):
        return np.nan


def _zone(name: str | None, offset: int | None) -> int | None:
    if name and offset is None:
        raise ValueError("abbreviations such as CST and IST each stand for several zones")
    return offset
