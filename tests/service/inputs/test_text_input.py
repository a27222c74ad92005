import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenhand.core.errors import TooLarge, Unreadable, Unusable
from evenhand.service.inputs.decoders import decoder_for
from evenhand.service.inputs.kinds import TextInput
from evenhand.service.inputs.text import BUCKETS, MAX_TEXT_BYTES, words

SPEC = TextInput()


def ids(text):
    return [int(one) for one in decoder_for(SPEC).decode(text.encode()).array if one]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I didn\u2019t, OK?", "i didn't , ok ?"),
        ("so😂😂good ❤️ 👍🏽", "so 😂 😂 good ❤ 👍"),
        ("Привет, STRAßE", "привет , strasse"),
        ("नमस्ते दुनिया", "नमस्ते दुनिया"),
        ("أنا سَعيد", "أنا سَعيد"),
        ("我很高兴ok", "我 很 高 兴 ok"),
        ("안녕 하세요", "안녕 하세요"),
    ],
)
def test_emoji_and_other_scripts_survive(text, expected):
    assert words(text) == expected.split()


@pytest.mark.parametrize(
    "text", ["\ufeffCAFÉ  ok\r\n", "cafe\u0301\xa0\uff4f\uff4b", "ca\xadfé ok"]
)
def test_spellings_of_one_text_give_the_same_ids(text):
    assert ids(text) == ids("café ok")


def test_ids_never_change_because_stored_models_depend_on_them():
    assert ids("not good") == [377, 34005, 237745]


def test_pairs_tell_word_order():
    assert set(ids("good not")) != set(ids("not good"))


def test_a_long_text_keeps_its_words_before_its_pairs():
    long = ids(" ".join(f"w{number}" for number in range(400)))
    assert len(long) == SPEC.terms and ids("w399")[0] in long


@pytest.mark.parametrize(
    ("file", "error"),
    [
        (b"", Unusable),
        (" \n\t\u200b".encode(), Unusable),
        ("café".encode("latin-1"), Unreadable),
        (b"a" * (MAX_TEXT_BYTES + 1), TooLarge),
    ],
    ids=["empty", "blank", "latin-1", "long"],
)
def test_what_is_not_text_is_refused(file, error):
    with pytest.raises(error):
        decoder_for(SPEC).decode(file)


@settings(derandomize=True, deadline=None)
@given(st.text())
def test_any_text_gives_distinct_ids_in_range(text):
    found = ids(f"{text} x")
    assert len(set(found)) == len(found) > 0
    assert min(found) > 0 and max(found) < BUCKETS
