from datetime import UTC, datetime

import pyarrow as pa
import pytest

from evenhand.core.errors import BadInput
from evenhand.core.tables import read_table, write_csv
from tests.tables.test_reading import parquet

MOMENT = datetime(2027, 2, 21, 13, 30, 5, tzinfo=UTC)


def times(*cells):
    content = b"".join(write_csv(["time", "x"], [[cell, "x"] for cell in cells]))
    return read_table(content).times("time").tolist()


@pytest.mark.parametrize(
    "spelling",
    [
        "2027-02-21T13:30:05",
        "2027-02-21 13:30:05.000000000Z",
        "2027-02-21T14:30:05+01:00",
        "2027-02-21 08:30:05 -0500",
        "2027-02-21 13:30:05+00",
        "2027-02-21 13:30:05,000",
        "2027-02-21 13:30:05 UTC",
        "2027-02-21T14:30:05+01:00[Europe/Berlin]",
        "2027/02/21 13:30:05",
        "20270221T133005Z",
        "20270221133005",
        "21.02.2027 13:30:05",
        "21/02/27 13:30:05",
        "2/21/2027 1:30:05 PM",
        "Feb 21, 2027, 1:30:05\u202fp.m.",
        "Sun, 21 Feb 2027 13:30:05 GMT",
        "Sun Feb 21 13:30:05 2027",
        "Sun Feb 21 2027 15:30:05 GMT+0200 (Eastern European Standard Time)",
        "21/Feb/2027:13:30:05 +0000",
        "1803216605",
        "1803216605,0",
        "1803216605000",
        "1803216605000000000",
    ],
)
def test_the_usual_spellings(spelling):
    assert times(spelling) == pytest.approx([MOMENT.timestamp()], abs=1e-3)


@pytest.mark.parametrize("kind", [pa.timestamp("ms"), pa.timestamp("ns", "Asia/Tokyo")])
def test_parquets_own_times(kind):
    table = read_table(parquet(pa.table({"time": pa.array([MOMENT], kind)})))
    assert table.times("time").tolist() == [MOMENT.timestamp()]


def test_midnight_and_noon_on_a_twelve_hour_clock():
    assert times("2027-02-21 12:00 AM", "2027-02-21 12:00 PM") == times(
        "2027-02-21", "2027-02-21T12:00"
    )


def test_another_row_shows_whether_the_day_comes_first():
    assert times("01/02/2027", "21/02/2027")[0] == times("2027-02-01")[0]
    assert times("01/02/2027", "02/21/2027")[0] == times("2027-01-02")[0]


@pytest.mark.parametrize(
    ("spelling", "message"),
    [
        ("01/02/2027 10:00", "may have the day or the month first"),
        ("46439.56", "spreadsheet's count of days"),
        ("2027-02-21 13:30 CST", "not a time"),
        ("2027-02-30 13:30", "not a time"),
        ("2027-02-21 25:30", "not a time"),
        ("13:30", "not a time"),
        ("yesterday", "not a time"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_refused_with_its_row(spelling, message):
    with pytest.raises(BadInput, match=f"row 2: .*{message}"):
        times(spelling)
