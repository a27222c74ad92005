"""Tables as people save them."""

import gzip
import io
import json
import os
import sys
import threading

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenhand.core.errors import BadInput, TooLarge
from evenhand.core.tables import delimited, read_table, records, stream_table, write_csv

EXPECT = ("path", "label", "weight")
PLAIN = "path,label,weight\na.jpg,007,0.5\nb.jpg,NA,1.25\n"
RECORDS = [
    {"path": "a.jpg", "label": "007", "weight": 0.5},
    {"path": "b.jpg", "label": "NA", "weight": 1.25},
]


def read(content, **options):
    return read_table(content.encode() if isinstance(content, str) else content, **options)


def parquet(table):
    pyarrow.parquet.write_table(table, file := io.BytesIO())
    return file.getvalue()


SPELLINGS = {
    "plain": PLAIN,
    "German Excel": "\ufeffPath;Label;Weight\r\na.jpg;007;0,5\r\n;;\r\nb.jpg;NA;1,25\r\n;;\r\n",
    "Excel's hint": "sep=;\n" + PLAIN.replace(",", ";"),
    "tabs": PLAIN.replace(",", "\t"),
    "bars": PLAIN.replace(",", "|"),
    "old Mac": PLAIN.replace("\n", "\r"),
    "a title": "Labels, second round; final\n\nExported 1.2.2027,,\n" + PLAIN,
    "padded": ' path , LABEL , weight\n a.jpg , "007", 50%\n\n b.jpg , "NA", 125 %',
    "quoted": '"path","label","weight"\n"a.jpg","007","0,5"\n"b.jpg","NA","1.25E+00"\n',
    "trailing commas": PLAIN.replace("\n", ",,\n"),
    "a data frame's index": ",path,label,weight\n0,a.jpg,007,0.5\n1,b.jpg,NA,1.25\n",
    "two files joined": PLAIN.replace("b.jpg", "\ufeffpath,label,weight\nb.jpg"),
    "JSON Lines": "\ufeff" + "\r\n\r\n".join(map(json.dumps, RECORDS)),
    "a JSON list": json.dumps(RECORDS, indent=2),
    "Parquet": parquet(pa.Table.from_pylist(RECORDS)),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_one_table_however_it_is_saved(spelling):
    table = read(SPELLINGS[spelling], expect=EXPECT)
    assert table.texts("path") == ["a.jpg", "b.jpg"]
    assert table.texts("label") == ["007", "NA"]
    assert table.numbers("weight").tolist() == [0.5, 1.25]


def test_windows_paths_and_quotes_inside_a_cell_are_kept():
    table = read('path,label\nC:\\new\\a.jpg,5" nail\n"x\\""y",None\n')
    assert table.texts("path") == ["C:\\new\\a.jpg", 'x\\"y']
    assert table.texts("label") == ['5" nail', "None"]


def test_numbers_in_json_and_parquet_are_text_without_a_point():
    lines = '{"label": 101}\n{"label": 7.0}\n{"label": 12345678901234567890}\n{"label": null}'
    assert read(lines).texts("label") == ["101", "7", "12345678901234567890", ""]
    frame = pa.table({"label": [101.0, np.nan], "kind": pa.array(["a", None]).dictionary_encode()})
    table = read(parquet(frame))
    assert (table.texts("label"), table.texts("kind")) == (["101", ""], ["a", ""])


def test_a_compressed_file_and_a_pipe(tmp_path):
    (packed := tmp_path / "labels.csv.gz").write_bytes(gzip.compress(PLAIN.encode()))
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=(PLAIN,), daemon=True).start()
    assert read_table(packed).texts("label") == read_table(pipe).texts("label") == ["007", "NA"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (" \n", "is empty"),
        (PLAIN.encode("utf-16"), "not UTF-8"),
        (PLAIN.replace("NA", "é").encode("cp1252"), "not UTF-8"),
        (b"PK\x03\x04", "workbook"),
        (gzip.compress(b"a"), "compressed"),
        (b"PAR1 cut short", "cannot be read"),
        (PLAIN + "c.jpg,sad,0,5\n", "row 4: it has 4 cells and the header has 3"),
        (PLAIN + 'c.jpg,sad,"1\nd.jpg,sad,1\n', "row 4: a quote is unmatched"),
        ("Title\n\n" + PLAIN + "\nc.jpg,sad,n/a\n", "row 7: weight is 'n/a', which is not a num"),
        (PLAIN + "c.jpg,sad,NaN\n", "row 4: weight is 'NaN'"),
        (PLAIN + 'c.jpg,sad,"1,234.5"\n', "row 4: weight is '1,234.5'"),
        ("path,label\na,b\n", "has no column weight; its columns are 'path', 'label'"),
        ("WEIGHT,Weight\n1,2\n", "2 columns called weight"),
        ('{"weight": 1}\n\n{"weight": 1,}', "row 3: not JSON"),
        ('{"weight": 1}\n[2]', "row 2: it is not a JSON object"),
        ('# exported\n{"path": "a", "weight": 1}\n', "text before the JSON"),
        ('{"weight": ' + "[" * 100_000, "too deep"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_a_fault_is_named_with_its_row(content, message):
    with pytest.raises(BadInput, match=message):
        read(content, expect=EXPECT).numbers("weight")


def test_a_missing_file_and_a_folder(tmp_path):
    for path in (tmp_path / "absent.csv", tmp_path):
        with pytest.raises(BadInput, match="there is no file"):
            read_table(path)


def test_a_lenient_table_notes_every_bad_row():
    table = read("weight\n1\nx\n\n2\ninf\n").lenient()
    assert np.nan_to_num(table.numbers("weight")).tolist() == [1, 0, 2, 0]
    assert [int(table.rows[index]) for index in table.refusals] == [3, 6]


def test_no_row_is_lost_or_repeated_where_the_rows_turn_irregular(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 256)
    monkeypatch.setattr(delimited, "CELLS_AT_ONCE", 60)
    lines = [f'{n},"two\nlines",x' if n % 7 else "" for n in range(2, 500)]
    lines[300] = "302,short"
    pieces = list(stream_table("\n".join(["row,text,last", *lines]).encode()))
    assert max(map(len, pieces)) <= 20
    expected = [n for n in range(2, 500) if n % 7]
    assert [row for piece in pieces for row in piece.numbers("row")] == expected
    assert [row for piece in pieces for row in piece.rows] == expected


@pytest.mark.parametrize(
    "odd",
    ['{"n": 7, "label": 101}', '{"n": "7"}', '{"n": 7.5, "new": {"a": true}}', "", '{"n": NaN}'],
)
def test_json_lines_read_the_same_in_blocks_of_any_size(monkeypatch, odd):
    lines = [json.dumps({"n": n, "label": "2027-01-01"}) for n in range(200)]
    content = "\n".join([*lines, odd, *lines])
    whole = read(content)
    monkeypatch.setattr(records, "BLOCK_BYTES", 100)
    small = read(content)
    assert small.rows.tolist() == whole.rows.tolist()
    assert list(map(small.texts, small.names)) == list(map(whole.texts, whole.names))
    with pytest.raises(BadInput, match="row 201: not JSON"):
        read("\n".join([*lines, "{}{}", *lines]))


@pytest.mark.parametrize(
    "content",
    [
        ",".join(f"c{n}" for n in range(5_000)) + "\n" * 100_000,
        "\n".join(f'{{"key{n}": 1}}' for n in range(20_000)),
    ],
    ids=["blank lines under a wide header", "objects that share no keys"],
)
def test_what_would_cost_far_more_than_its_bytes_is_refused(content):
    with pytest.raises(TooLarge):
        read(content)


def test_arrows_threads_hold_nothing_of_pythons_which_would_abort_an_exit():
    content = PLAIN.encode()
    before = sys.getrefcount(content)
    with delimited.open_bytes(content) as file:
        assert (sys.getrefcount(content), file.read()) == (before, content)


def test_parquet_can_be_refused():
    with pytest.raises(BadInput, match="send CSV or JSON"):
        next(stream_table(SPELLINGS["Parquet"], parquet=False))


def test_formulas_are_written_as_text():
    written = b"".join(write_csv(["label"], [["=1+1"], ["@a"], ["\t+b"], ["-5"], [-0.5]]))
    assert written.split(b"\r\n")[1:-1] == [b"'=1+1", b"'@a", b"'\t+b", b"-5", b"-0.5"]


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(st.lists(st.text("ab5 ,;\t\"'=-@:{\\\r\né", max_size=8).map(str.strip), max_size=6))
def test_written_text_reads_back_unchanged(texts):
    rows = [[text, "x", text] for text in texts]
    table = read(b"".join(write_csv(EXPECT, rows)), expect=EXPECT)
    assert table.texts("path") == table.texts("weight") == texts
