"""A row's groups as one string, which is how journals and the ledger hold them."""

from collections import Counter
from collections.abc import Container, Iterable
from functools import lru_cache

import numpy as np
import orjson

from evenhand.core.categorical import MISSING, Categorical
from evenhand.core.groups import group_label
from evenhand.core.names import name_key

MAX_STRANGERS = 32
"""Attributes with no place yet that one batch may bring; the commonest go first."""


@lru_cache(maxsize=1024)
def spell(groups: tuple[tuple[str, str], ...]) -> str:
    """As they are shown, in a fixed order, and without the empty ones.

    Of two groups for one attribute the later counts. Equal names keep their first spelling.
    """
    pairs: dict[str, tuple[str, str]] = {}
    for attribute, value in ((group_label(a), group_label(v)) for a, v in groups):
        attribute, earlier = pairs.get(name_key(attribute), (attribute, value))
        same = name_key(earlier) == name_key(value)
        pairs[name_key(attribute)] = attribute, earlier if same else value
    kept = {attribute: value for attribute, value in pairs.values() if attribute and value}
    return orjson.dumps(kept, option=orjson.OPT_SORT_KEYS).decode() if kept else ""


def parse(spelt: str) -> dict[str, str]:
    return orjson.loads(spelt) if spelt else {}


@lru_cache(maxsize=1024)
def overlay(under: str, over: str) -> str:
    return spell((*parse(under).items(), *parse(over).items())) if over else under


def columns(cells: Iterable[str], *, known: Container[str]) -> dict[str, Categorical]:
    """By attribute. Those in `known` are always kept, so that junk cannot crowd them out."""
    spelt = Categorical.of(cells)
    distinct = [parse(value) for value in spelt.values]
    found = Counter(attribute for groups in distinct for attribute in groups)
    strangers = [name for name, _ in found.most_common() if name not in known][:MAX_STRANGERS]
    result = {}
    for attribute in [name for name in found if name in known] + strangers:
        column = Categorical.of(groups.get(attribute) for groups in distinct)
        codes = np.append(column.codes, np.int32(MISSING))
        result[attribute] = Categorical(codes[spelt.codes], column.values)
    return result
