"""Names that mean the same whatever their letter case, spacing or Unicode form."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache

from monitoring.log import MISSING


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """`Input ID`, `input-id` and `input_id` all give `input_id`."""
    plain = unicodedata.normalize("NFKC", name).casefold().strip()
    return re.sub(r"(?<=\w)[\s_-]+", "_", plain)


@lru_cache(maxsize=16)
def class_index(classes: tuple[str, ...]) -> dict[str, int]:
    """Each class by its name and, unless two differ in case alone, by its folded name."""
    folded = Counter(map(fold, classes))
    loose = {fold(name): code for code, name in enumerate(classes) if folded[fold(name)] == 1}
    return loose | {name: code for code, name in enumerate(classes)}


def find_class(name: str, index: Mapping[str, int]) -> int:
    """`MISSING` if there is none."""
    spellings = (name, fold(name), without_point(name))
    return next((index[spelt] for spelt in spellings if spelt in index), MISSING)


def without_point(name: str) -> str:
    """A data frame with gaps in a column writes class 3 as 3.0."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", name)
