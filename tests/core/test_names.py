import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenhand.core.categorical import MISSING
from evenhand.core.log_reader import read_log
from evenhand.core.model_version import ModelVersion
from evenhand.core.names import class_index, commonest_spellings, name_key


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Very Happy", "very-happy"),
        ("very__happy", " VERY \t HAPPY "),
        ("caf\u00e9", "CAFE\u0301"),
        ("Stra\u00dfe", "STRASSE"),
        ("18-24", "18 - 24"),
        ("3", "3.0"),
        ("-3", "-3,00"),
    ],
)
def test_equal_names(one, other):
    assert name_key(one) == name_key(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("veryhappy", "very happy"),
        ("1", "-1"),
        ("floor 1", "floor -1"),
        ("rating_1", "rating_-1"),
        ("A", "A-"),
        ("A+", "A-"),
        ("1", "1,000"),
        ("10", "10.000"),
        ("1.1", "1.10"),
        ("1", "01"),
    ],
)
def test_different_names(one, other):
    assert name_key(one) != name_key(other)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text("aAbB1-_ .0", min_size=1, max_size=4).filter(str.strip), min_size=1))
def test_every_spelling_in_the_data_is_found_as_the_class_that_it_was_put_in(names):
    chosen = commonest_spellings({name: names.count(name) for name in names})
    classes = tuple(sorted(set(chosen.values())))
    model = ModelVersion("m", "1", classes)
    assert {name: model.class_of(name) for name in names} == chosen


def test_single_letters_keep_their_case_only_where_both_are_classes():
    assert commonest_spellings({"a": 1, "A": 2}) == {"a": "a", "A": "A"}
    assert [class_index(("a", "A")).find(name) for name in "aA"] == [0, 1]
    assert class_index(("A", "B")).find("a") == 0


def test_a_name_that_equals_two_classes_is_neither():
    index = class_index(("Very Happy", "very-happy"))
    assert [index.find(name) for name in ("very-happy", "very_happy")] == [1, MISSING]


def test_three_zero_decimals_find_a_whole_number_unless_they_are_a_class():
    assert class_index(("1", "2")).find("1.000") == 0
    assert class_index(("1", "1.000")).find("1.000") == 1


def test_feedback_and_logs_find_a_merged_class_alike():
    model = ModelVersion("m", "1", ("joy", "anger"), {"Joy": "joy", "mild anger": "anger"})
    assert [model.class_of(name) for name in ("JOY", "Mild-Anger", "x")] == ["joy", "anger", None]


def test_a_log_has_one_class_for_its_spellings():
    log = read_log(b"predicted,label\nvery-happy,Very Happy\nvery-happy,1.0\n1,very_happy\n")
    assert log.classes == ("1", "very-happy")
    assert log.label.tolist() == [1, 0, 1]


def test_a_stored_alias_may_spell_its_class_in_another_way():
    model = ModelVersion("m", "1", ("Joy", "Anger"), {"love": "joy", "awe": "gone"})
    assert [model.class_of(name) for name in ("love", "awe", "anger")] == ["Joy", None, "Anger"]


def test_a_column_of_floats_names_whole_classes_but_thousands_stay():
    log = read_log(b"predicted,label\n0.000,0\n1.000,1\n")
    assert (log.classes, log.label.tolist()) == (("0", "1"), [0, 1])
    assert read_log(b'predicted\n1\n"1,000"\n').classes == ("1", "1,000")


def test_an_exact_spelling_wins_even_with_a_space_at_its_end():
    assert class_index(("cat", "cat ")).find("cat ") == 1
