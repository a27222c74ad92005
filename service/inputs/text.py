"""The text decoder: from text to the ids of its words and pairs of words (feature hashing).

Ids are hashes, so there is no vocabulary to fit, store or keep in step with the weights.
"""

import re
import unicodedata
from functools import cache
from itertools import pairwise
from zlib import crc32

import numpy as np

from evenhand.core.errors import TooLarge, Unreadable, Unusable
from evenhand.service.inputs.decoded import Decoded
from evenhand.service.inputs.kinds import TextInput

MAX_TEXT_BYTES = 100_000
QUICK_BYTES = 2_000

BUCKETS = 2**18
"""Ids are below this, and 0 is padding. Words take the lower half and pairs the upper."""
_HALF = BUCKETS // 2

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
"""Thai, Lao, Burmese, Khmer, kana and Han put no space between words: a character is a word."""

_IGNORED = re.compile("[\0\xad\u200b-\u200f\u2060\ufe00-\ufe0f\ufeff\U0001f3fb-\U0001f3ff]")
"""Invisible marks, and emoji skin tones, from which a model could learn the writer's race."""


def decode(data: bytes, spec: TextInput) -> Decoded:
    """The first `spec.terms` distinct ids, words before pairs, padded with zeros."""
    tokens = [word.encode() for word in words(_text(data))]
    if not tokens:
        raise Unusable("the text is empty", code="empty")
    found = [1 + crc32(token) % (_HALF - 1) for token in tokens]
    found += [_HALF + crc32(b" ".join(pair)) % _HALF for pair in pairwise(tokens)]
    distinct = list(dict.fromkeys(found))[: spec.terms]
    ids = np.zeros(spec.terms, np.int32)
    ids[: len(distinct)] = distinct
    return Decoded(ids)


def is_quick(data: bytes, spec: TextInput) -> bool:
    return len(data) <= QUICK_BYTES


def words(text: str) -> list[str]:
    """Words in any script, whatever their letter case; each emoji or sign counts as a word."""
    plain = unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'")
    return _word().findall(_IGNORED.sub("", plain))


def _text(data: bytes) -> str:
    if len(data) > MAX_TEXT_BYTES:
        raise TooLarge(f"the text is over the limit of {MAX_TEXT_BYTES:,} bytes")
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise Unreadable("the text is not UTF-8") from None


@cache
def _word() -> re.Pattern[str]:
    # `\w` leaves out combining marks, and would cut a Hindi word at every vowel.
    marks = "".join(c for c in map(chr, range(0xFFFF)) if unicodedata.category(c)[0] == "M")
    letters = rf"(?:[^\W{_UNSPACED}]++|[{marks}])++"
    return re.compile(rf"[{_UNSPACED}][{marks}]*+|{letters}(?:'{letters})?|\S")
