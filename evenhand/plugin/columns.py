"""Converts the columns that a service logs into rows of the log format."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel, ByteSize, ConfigDict, Field

from evenhand.core.schemas.fields import MAX_GROUPS, NAME_CHARACTERS

LOG_COLUMNS = ("id", "input_id", "subject", "usable", "model", "version")

type LoggedColumns = dict[tuple[str, str], list[Any]]
"""The values that one `with` block logged, by their column's use and name."""


class PluginOptions(BaseModel):
    """The plug-in's options, from BentoML's `monitoring.options`.

    BentoML adds the options of its own default monitor, so unknown ones are ignored.
    """

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, hide_input_in_errors=True)

    url: str | None = None
    token: str | None = Field(None, repr=False)
    classes: tuple[str, ...] = ()
    groups: tuple[str, ...] | None = None
    prediction: str | None = None
    only: tuple[str, ...] | None = None
    model: str | None = None
    version: str | None = None
    queue_bytes: ByteSize = ByteSize(64 << 20)

    def use_of(self, name: str, role: str, data_type: str) -> str | None:
        """What a column is used as. None for the rest, such as inputs, which are never kept."""
        if name in LOG_COLUMNS or name.startswith(("score_", "group_")):
            return "as_is"
        if role == "target":
            return "label"
        if role == "prediction":
            return "output" if self.prediction in (None, name) else None
        if self.groups is None:
            return "group" if (role, data_type) == ("feature", "categorical") else None
        return "group" if name in self.groups else None


def to_builtin(value: Any) -> Any:
    """A copy in Python's own types, as the service may reuse its arrays."""
    if type(value) in (str, float, int):
        return value
    if isinstance(value, Mapping):
        return {str(to_builtin(key)): to_builtin(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(to_builtin, value))
    if hasattr(value, "tolist"):  # NumPy and PyTorch
        return value.tolist()
    if hasattr(value, "numpy"):  # TensorFlow
        return value.numpy().tolist()
    return getattr(value, "value", value)  # an enum


def as_rows(record: LoggedColumns, classes: Sequence[str]) -> list[dict[str, Any]]:
    """The record as rows. A column with a single value applies to every row.

    Raises ValueError with the cause.
    """
    count = max(map(len, record.values()))
    rows: list[dict[str, Any]] = [{} for _ in range(count)]
    groups = [name for use, name in record if use == "group"][:MAX_GROUPS]
    outputs = sum(use == "output" or name.startswith("score_") for use, name in record)
    for (use, name), values in record.items():
        if len(values) != count and (len(values) != 1 or use == "output" or name == "id"):
            raise ValueError(f"column {name} has {len(values)} values and another has {count}")
        for row, value in zip(rows, values * (count // len(values)), strict=True):
            if value is None:
                continue
            if use == "output":
                row |= _output(name, value, classes, alone=outputs == 1)
            elif use == "label":
                row["label"] = _class(value, classes)
            elif use == "as_is":
                row[name] = value if isinstance(value, bool | float) else str(value)
            elif name in groups:
                row[f"group_{name}"] = str(value)[:NAME_CHARACTERS]
    return rows


def _output(name: str, value: Any, classes: Sequence[str], *, alone: bool) -> dict[str, Any]:
    """The cells for one prediction value.

    Beside a class or its scores, a lone number is a confidence, which adds nothing.
    """
    while isinstance(value, list) and len(value) == 1:
        value = value[0]
    if isinstance(value, dict):
        return {f"score_{each}": _score(score) for each, score in value.items()}
    if isinstance(value, float):
        if not alone:
            return {}
        if len(classes) == 2:
            value = [1 - value, value]
        elif not value.is_integer():
            raise ValueError(f"column {name} has a probability; name its two `classes` in options")
    if not isinstance(value, list):
        return {"predicted": _class(value, classes)}
    if len(value) != len(classes):
        raise ValueError(
            f"column {name} has {len(value)} scores, and the option `classes` names {len(classes)}"
        )
    return {f"score_{each}": _score(score) for each, score in zip(classes, value, strict=True)}


def _score(value: Any) -> float | str:
    """JSON has no NaN, and a null would pass for a score of 0."""
    return float(value) if math.isfinite(value) else str(value)


def _class(value: Any, classes: Sequence[str]) -> str:
    """A class name. A whole number is an index into `classes`, unless it is one of their names."""
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, int) and str(value) not in classes and 0 <= value < len(classes):
        return classes[value]
    return value.decode() if isinstance(value, bytes) else str(value)
