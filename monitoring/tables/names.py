"""Names that mean the same whatever their letter case, spacing or Unicode form."""

import re
import unicodedata
from functools import lru_cache


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """`Input ID`, `input-id` and `input_id` all give `input_id`."""
    plain = unicodedata.normalize("NFKC", name).casefold().strip()
    return re.sub(r"(?<=\w)[\s_-]+", "_", plain)
