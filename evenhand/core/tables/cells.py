"""A column of any Arrow type as text or as numbers."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def as_text(cells: pa.Array) -> pa.Array:
    """Trimmed, and never null. The number 101.0 is `101`, and a NaN is empty."""
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
    text = pc.utf8_trim_whitespace(cells.cast(pa.string()))
    return text.fill_null("") if text.null_count else text


def as_numbers(cells: pa.Array) -> NDArray[np.float64]:
    """NaN where a cell holds no number. A comma is a decimal mark, and `5%` is 0.05."""
    try:
        return _floats(cells)
    except pa.ArrowException:
        text = as_text(cells)
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.utf8_normalize(text, "NFKC")
    scale = np.where(as_mask(pc.ends_with(text, "%")), 100, 1)
    text = pc.replace_substring(pc.ascii_rtrim(text, " %"), ",", ".")
    try:
        numbers = _floats(pc.if_else(pc.equal(text, ""), None, text))
    except pa.ArrowInvalid:
        numbers = _floats(pc.if_else(pc.match_substring_regex(text, NUMBER), text, None))
    return numbers / scale


def as_mask(truths: pa.Array) -> NDArray[np.bool_]:
    mask: NDArray[np.bool_] = truths.to_numpy(zero_copy_only=False)
    return mask


def is_empty(cells: pa.Array) -> NDArray[np.bool_]:
    if pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type):
        return as_mask(pc.equal(as_text(cells), ""))
    return as_mask(cells.is_null())


def _floats(cells: pa.Array) -> NDArray[np.float64]:
    numbers: NDArray[np.float64] = cells.cast(pa.float64(), safe=False).to_numpy(False)
    return numbers
