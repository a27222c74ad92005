"""The log format."""

import json

import numpy as np
import pytest

from evenhand.core.categorical import MISSING
from evenhand.core.errors import BadInput
from evenhand.core.log_reader import read_log, split_versions
from evenhand.core.prediction_log import from_arrays, to_arrays
from evenhand.core.tables import read_table
from harness.logs import write_log

FULL = b"""Time,Subject,Group Site,Label,Usable,Score cat,Score =dog
2027-01-01T00:00:00Z,007,=lobby,CAT,,0.75,0.25
,7,,,yes,0.1,0.9
2027-01-01T00:00:02Z,007,gate,=dog,FALSE,,
"""


def names(log, codes):
    return [(*log.classes, None)[code] for code in codes]


def assert_full(log):
    assert log.classes == ("cat", "=dog")
    assert names(log, log.predicted) == ["cat", "=dog", None]
    assert names(log, log.label) == ["cat", None, "=dog"]
    np.testing.assert_allclose(log.scores, [[0.75, 0.25], [0.1, 0.9], [np.nan] * 2], 1e-6)
    np.testing.assert_equal(log.time, [1798761600, np.nan, 1798761602])
    assert log.usable.tolist() == [True, True, False]
    assert log.subject[0] == log.subject[2] != log.subject[1]
    site = log.groups["Site"]
    assert (site.values, site.codes.tolist()) == (("=lobby", "gate"), [0, MISSING, 1])


def test_every_column_is_read_and_survives_being_written(tmp_path):
    assert_full(log := read_log(FULL))
    write_log(log, tmp_path / "log.csv")
    assert_full(read_log(tmp_path / "log.csv"))
    assert_full(from_arrays(to_arrays(log)))


def test_labels_that_look_like_numbers_or_gaps_stay_text():
    log = read_log(b"predicted,label\n101,007\n7,None\nNA,101\n")
    assert log.classes == ("007", "101", "7", "NA", "None")
    assert names(log, log.label) == ["007", "None", "101"]


def test_a_data_frames_floats_are_whole_classes():
    log = read_log(b"predicted,label\n1,1.0\n2,\n2,3.0\n")
    assert (log.classes, log.label.tolist()) == (("1", "2", "3"), [0, MISSING, 2])


def test_case_tells_letters_apart_but_not_words():
    assert read_log(b"predicted\ncat\nCat\ncat\na\nA\n").classes == ("A", "a", "cat")
    assert read_log(b"label,score_US,score_us\nus,0.5,0.5\n").label.tolist() == [1]


def test_predicted_wins_over_the_scores_and_rounded_scores_are_rescaled():
    log = read_log(b"prediction,score_a,score_b,score_c\nb,0.34,0.33,0.32\n,0,,1\n")
    assert log.predicted.tolist() == [1, 2]
    assert log.scores.sum(axis=1) == pytest.approx([1, 1])


def test_json_may_nest_scores_and_groups():
    row = {"scores": {"a": 1, "b": 0}, "groups": {"site": 7}}
    log = read_log(json.dumps(row).encode())
    assert (log.scores.tolist(), log.groups["site"].values) == ([[1, 0]], ("7",))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a,NaN,0.5", "score_a is 'NaN', which is not a number"),
        ("a,0.5,0.3", "sum to 0.8, not 1"),
        ("a,70,30", "sum to 100, not 1; give probabilities"),
        ("a,1.5,-0.5", "score of b is negative"),
        ("a,0.5,", "there is none for b"),
        ("a,,", "it has no prediction"),
        ("c,0.5,0.5", r"label is 'c', which is not a class \(a, b\)"),
        ("NA,0.5,0.5", "leave the cell empty"),
    ],
)
def test_a_bad_row_is_named_with_the_cause(row, message):
    with pytest.raises(BadInput, match=f"row 3: .*{message}"):
        read_log(f"label,score_a,score_b\na,1,0\n{row}\n".encode())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"label,score_a,score_b\n", "has no predictions"),
        (b"label,score_a,score_b\na,,\n", "no prediction"),
        (b"label,output\na,a\n", "needs a column `predicted`"),
        (b"score_a,Score a\n0.5,0.5\n", "two columns"),
        (b'{"label": "a", "confidence": 1, "scores": {"a": 1}}', "rename it to `predicted`"),
    ],
)
def test_a_file_that_is_no_log_is_refused(content, message):
    with pytest.raises(BadInput, match=message):
        read_log(content)


def test_versions_are_split_in_order_and_a_tag_is_the_same_version():
    table = read_table(b"model,version,x\nm,2,x\nm:1,,x\n,,x\nm,1,x\nm,2,x\n")
    split = [(version, rows.tolist()) for version, rows in split_versions(table).items()]
    assert split == [(("m", "2"), [0, 4]), (("m", "1"), [1, 3]), (("", ""), [2])]
