"""Encodes a row's groups as one string, which is how journals and the ledger hold them."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
import orjson

from evenhand.core.categorical import MISSING, Categorical
from evenhand.core.groups import group_label
from evenhand.core.names import Spellings, name_key

MAX_NEW_ATTRIBUTES = 32
"""How many attributes that are not yet monitored one batch may bring. The commonest are kept."""


@lru_cache(maxsize=1024)
def encode_groups(groups: tuple[tuple[str, str], ...]) -> str:
    """A JSON object of the groups as they are shown, sorted, and without the empty ones.

    Of two groups for one attribute the later counts. Equal names keep their first spelling.
    """
    pairs: dict[str, tuple[str, str]] = {}
    for attribute, value in ((group_label(a), group_label(v)) for a, v in groups):
        attribute, earlier = pairs.get(name_key(attribute), (attribute, value))
        same = name_key(earlier) == name_key(value)
        pairs[name_key(attribute)] = attribute, earlier if same else value
    kept = {attribute: value for attribute, value in pairs.values() if attribute and value}
    return orjson.dumps(kept, option=orjson.OPT_SORT_KEYS).decode() if kept else ""


def decode_groups(encoded: str) -> dict[str, str]:
    return orjson.loads(encoded) if encoded else {}


@lru_cache(maxsize=1024)
def overlay_groups(under: str, over: str) -> str:
    """The groups of both. Where they differ on an attribute, `over` wins."""
    return (
        encode_groups((*decode_groups(under).items(), *decode_groups(over).items()))
        if over
        else under
    )


def fill_groups(groups: str, defaults: str) -> str:
    """`groups`, in its own spelling, with the groups of `defaults` for the attributes it lacks."""
    own = decode_groups(groups)
    keys = set(map(name_key, own))
    missing = [pair for pair in decode_groups(defaults).items() if name_key(pair[0]) not in keys]
    return encode_groups((*own.items(), *missing)) if missing else groups


def group_columns(cells: Iterable[str], *, known: Iterable[str]) -> dict[str, Categorical]:
    """One column for each attribute, under its `known` spelling or else its first one.

    The attributes in `known` are always kept, so that junk cannot crowd them out.
    """
    encoded = Categorical.of(cells)
    kept = dict.fromkeys(known)
    spellings = Spellings(kept)
    distinct = [
        {spellings.unify(name): group for name, group in groups.items()}
        for groups in map(decode_groups, encoded.values)
    ]
    found = Counter(attribute for groups in distinct for attribute in groups)
    new = [name for name, _ in found.most_common() if name not in kept][:MAX_NEW_ATTRIBUTES]
    result = {}
    for attribute in [name for name in found if name in kept] + new:
        column = Categorical.of(groups.get(attribute) for groups in distinct)
        codes = np.append(column.codes, np.int32(MISSING))
        result[attribute] = Categorical(codes[encoded.codes], column.values)
    return result
