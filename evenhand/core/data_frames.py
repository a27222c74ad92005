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
    table = table.drop_columns([n for n in table.column_names if n.startswith("__index_level_")])

    def plain(kind: pa.DataType) -> pa.DataType:
        """Most of Arrow's functions do not take the string views that Polars gives."""
        if pa.types.is_dictionary(kind):
            return pa.dictionary(kind.index_type, plain(kind.value_type))
        return pa.large_string() if pa.types.is_string_view(kind) else kind

    return table.cast(pa.schema([(field.name, plain(field.type)) for field in table.schema]))


def _with_plain_columns(frame: Any) -> Any:
    """Arrow would give pandas's periods as numbers, and cannot take the bands of `pd.cut`."""
    if not hasattr(frame, "select_dtypes"):
        return frame
    named = ("category", "interval", "period")
    return frame.astype({c: "string" for c, t in frame.dtypes.items() if str(t).startswith(named)})
