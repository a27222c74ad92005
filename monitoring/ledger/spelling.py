"""A row's groups as one string, which is how journals and the ledger hold them."""

from collections import Counter
from collections.abc import Container, Iterable
from functools import lru_cache

import numpy as np
import orjson

from monitoring.groups import normalise
from monitoring.log import MISSING, Column

MOST_STRANGERS = 32
"""Attributes with no place yet that one batch may bring; the commonest go first."""


@lru_cache(maxsize=1024)
def spell(groups: tuple[tuple[str, str], ...]) -> str:
    """Normalised, in a fixed order, and without the empty ones."""
    clean = {normalise(attribute): normalise(value) for attribute, value in groups}
    kept = {attribute: value for attribute, value in clean.items() if attribute and value}
    return orjson.dumps(kept, option=orjson.OPT_SORT_KEYS).decode() if kept else ""


def parse(spelt: str) -> dict[str, str]:
    return orjson.loads(spelt) if spelt else {}


@lru_cache(maxsize=1024)
def overlay(under: str, over: str) -> str:
    return spell(tuple((parse(under) | parse(over)).items())) if over else under


def columns(cells: Iterable[str], *, known: Container[str]) -> dict[str, Column]:
    """By attribute. Those in `known` are always kept, so that junk cannot crowd them out."""
    spelt = Column.of(cells)
    distinct = [parse(value) for value in spelt.values]
    found = Counter(attribute for groups in distinct for attribute in groups)
    strangers = [name for name, _ in found.most_common() if name not in known][:MOST_STRANGERS]
    result = {}
    for attribute in [name for name in found if name in known] + strangers:
        column = Column.of(groups.get(attribute) for groups in distinct)
        codes = np.append(column.codes, np.int32(MISSING))
        result[attribute] = Column(codes[spelt.codes], column.values)
    return result
