"""Damages small logs at random and replays them. Anything but a result or `BadInput` is a fault.

python -m tests.tables.fuzz CASES [SEED]
"""

import faulthandler
import io
import json
import random
import resource
import sys
import warnings

import pyarrow as pa
import pyarrow.parquet

from evenhand.core.errors import BadInput
from evenhand.core.tables import records, write_csv
from evenhand.monitoring.replay import replay

SECONDS_A_CASE = 60
MEMORY_BYTES = 2 << 30
ROWS = [
    {
        "time": time,
        "subject": f"s{number % 2}",
        "version": "1",
        "group_site": "Zürich, HB",
        "label": "ab"[number % 2],
        "usable": "true",
        "predicted": "a",
        "score_a": 0.75,
        "score_b": 0.25,
    }
    for number, time in enumerate(["2027-02-21T13:30:05Z", "21/2/27 1:30 PM", "1803216605"])
]
ODD = [
    *b", ; \" ' \\ { } [ ] : = % - . e9 -1e308 1e999 NaN null true {} [] \\ud800 \\u0000".split(),
    *b'"a":{"b":1}, 0001-01-01 9999-12-31T23:59:59 99:99 +99:00 score_c group_ model'.split(),
    *(b"\n", b"\r", b"\t", b" ", b"\0", b"\xff", b"9" * 5000, "\ufeff".encode(), "٣²".encode()),
]
VALUES = [None, "", "c", -1, 0, 2**63, 10**400, 1e300, -1e18, float("nan"), True, [1], {"a": {}}]


def spelt(rows, kind):
    if kind == "csv":
        return b"".join(write_csv(list(rows[0]), [list(row.values()) for row in rows]))
    if kind == "parquet":
        pyarrow.parquet.write_table(
            pa.Table.from_pylist(rows), file := io.BytesIO(), compression=None
        )
        return file.getvalue()
    return (json.dumps(rows) if kind == "json" else "\n".join(map(json.dumps, rows))).encode()


def damaged(chance):
    kind, rows = chance.choice(["csv", "csv", "jsonl", "json", "parquet"]), list(map(dict, ROWS))
    if chance.random() < 0.4:
        column, value = chance.choice(list(ROWS[0])), chance.choice(VALUES)
        for row in chance.sample(rows, chance.choice([1, 3])):
            row[column] = value
        try:
            return spelt(rows, kind)
        except pa.ArrowException, OverflowError:
            return spelt(rows, "jsonl")
    content = bytearray(spelt(rows, kind))
    for _ in range(chance.choice([1, 1, 2, 5])):
        start = chance.randrange(len(content) + 1)
        if kind == "parquet":
            content[start : start + 1] = chance.randbytes(1)
        else:
            content[start : start + chance.choice([0, 0, 1, 4, 20])] = chance.choice([b"", *ODD])
    return bytes(content)


def fuzz(cases, seed=0):
    """Gives how many of the cases were read."""
    sound, read = spelt(ROWS, "csv"), 0
    for case in range(cases):
        faulthandler.dump_traceback_later(SECONDS_A_CASE, exit=True)
        records.BLOCK_BYTES = (1, 1 << 20)[case % 3 == 0]  # small blocks reach the fast path
        content = damaged(random.Random(f"{seed} {case}"))
        try:
            result = replay(*((sound, content) if case % 4 == 0 else (content, sound)))
            read += bool(str(result) and result.model_dump_json())
        except BadInput as error:
            error.message.encode()
        except Exception as error:
            error.add_note(f"case {case}: {content[:2000]!r}")
            raise
    faulthandler.cancel_dump_traceback_later()
    return read


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    warnings.simplefilter("error", RuntimeWarning)
    print(fuzz(*map(int, sys.argv[1:])))
