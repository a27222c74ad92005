"""The one rule for when two names are equal. It covers classes, groups, attributes and columns."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache

from evenhand.core.categorical import MISSING

_SEPARATORS = re.compile(r"(?<=[^\W_])[\s_-](?:[\s_]|-(?!\d))*")
"""A run of them after a letter or a digit. The minus sign of `floor -1` is not part of one."""
_BOOLEAN_TWINS = {"true": "1", "false": "0", "1": "true", "0": "false"}
_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,](0+)")


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """What equal names have in common: `Very Happy`, `very-happy` and `very_happy` share a key.

    Letter case, Unicode form and the kind of separator do not matter, and `3.0` is `3`.
    """
    folded = unicodedata.normalize("NFKC", name).casefold().strip()
    return _SEPARATORS.sub("_", without_zero_decimals(folded))


def without_zero_decimals(name: str) -> str:
    """A data frame with gaps in a column writes class 3 as `3.0`. But `3,000` may be thousands."""
    number = _WHOLE_NUMBER.fullmatch(name)
    return number[1] if number and len(number[2]) != 3 else name


def whole_number(name: str) -> str | None:
    """`3` for `3.0` and also for `3.000`; None for any other kind of name."""
    number = _WHOLE_NUMBER.fullmatch(name.strip())
    return number[1] if number else None


def class_key(name: str) -> str:
    """`name_key`, except that a single letter keeps its case: `a` and `A` may be two classes."""
    bare = unicodedata.normalize("NFC", name.strip())
    return bare if len(bare) == 1 else name_key(bare)


def commonest_spellings(counts: Mapping[str, int]) -> dict[str, str]:
    """For each spelling found in some data, the commonest spelling of the same class."""
    chosen: dict[str, str] = {}
    for name in sorted(counts, key=lambda name: -counts[name]):
        chosen.setdefault(class_key(name), unicodedata.normalize("NFC", name.strip()))
    return {name: chosen[class_key(name)] for name in counts}


def names_held_apart(names: Collection[str]) -> list[str]:
    """Those of these distinct names that equal another of them."""
    keys = Counter(map(name_key, names))
    return [name for name in names if keys[name_key(name)] > 1]


class NameIndex:
    """Finds a name among known ones, however it is spelt, and gives its code.

    Known names that share a key, such as the classes `a` and `A`, are found by their exact
    spelling only.
    """

    def __init__(self, codes: Mapping[str, int]) -> None:
        self._exact: dict[str, int] = {}
        self._by_key: dict[str, int] = {}
        for name, code in codes.items():
            self.add(name, code)

    def add(self, name: str, code: int) -> None:
        self._exact[name] = code
        if self._by_key.setdefault(key := name_key(name), code) != code:
            self._by_key[key] = MISSING

    def find(self, name: str) -> int:
        """`MISSING` if no known name equals this one."""
        code = self._exact.get(name, self._exact.get(name.strip()))
        return self._by_key.get(name_key(name), MISSING) if code is None else code


class ClassIndex(NameIndex):
    """Also reads `3.000` as the class `3`, and of two classes `True` as `1` or the reverse.

    All classes are known, so neither can be a class of its own.
    """

    def find(self, name: str) -> int:
        code = super().find(name)
        if code != MISSING:
            return code
        other = whole_number(name)
        if name_key(name) in _BOOLEAN_TWINS and len(set(self._exact.values())) <= 2:
            other = _BOOLEAN_TWINS[name_key(name)]
        return MISSING if other is None else super().find(other)


class Spellings:
    """Gives equal names one spelling: that of a `known` name, or else the first one met.

    Known names keep their own spellings even where they are equal, so stored ones stay apart.
    """

    def __init__(self, known: Iterable[str] = ()) -> None:
        self._known = dict.fromkeys(known)
        self._first = {name_key(name): name for name in reversed(self._known)}

    def unify(self, name: str) -> str:
        return name if name in self._known else self._first.setdefault(name_key(name), name)


def class_index(classes: tuple[str, ...], aliases: Mapping[str, str] | None = None) -> NameIndex:
    """Finds a model's classes, also by the fine names that `aliases` merged into them."""
    return _class_index(classes, tuple(aliases.items()) if aliases else ())


@lru_cache(maxsize=16)
def _class_index(classes: tuple[str, ...], aliases: tuple[tuple[str, str], ...]) -> NameIndex:
    codes = {name: code for code, name in enumerate(classes)}
    own = NameIndex(codes)
    merged = {fine: code for fine, coarse in aliases if (code := own.find(coarse)) != MISSING}
    return ClassIndex(merged | codes)
