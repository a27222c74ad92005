"""Data frames of any library, by way of Arrow, which is loaded on first use."""

from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from evenhand.core.errors import BadInput

if TYPE_CHECKING:
    import pyarrow as pa


@runtime_checkable
class DataFrame(Protocol):
    """A table of pandas, Polars, Arrow, or another library with Arrow's PyCapsule interface."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


def as_arrow(frame: DataFrame) -> "pa.Table":
    """A pandas index is a column if it has a name. A column of mixed types is refused."""
    import pyarrow as pa

    try:
        table = pa.table(_with_plain_columns(frame))
    except (pa.ArrowException, ValueError, TypeError, OverflowError) as error:
        cause = "; ".join(map(str, error.args))
        raise BadInput(f"the data frame cannot be read: {cause}") from None
    return table.drop_columns([n for n in table.column_names if n.startswith("__index_level_")])


def _with_plain_columns(frame: Any) -> Any:
    """Arrow would give pandas's periods as numbers, and cannot take the bands of `pd.cut`."""
    if not hasattr(frame, "select_dtypes"):
        return frame
    named = ("category", "interval", "period")
    return frame.astype({c: "string" for c, t in frame.dtypes.items() if str(t).startswith(named)})
