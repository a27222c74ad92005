"""The field types that several requests share, and their limits."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, StringConstraints

MAX_GROUPS = 16
NAME_CHARACTERS = 128
"""An attribute, a group, a model or a version."""
KEY_CHARACTERS = 1024
"""A subject, an id or an input id."""


def _pairs(groups: Any) -> Any:
    """`site=lobby,sex=female`, the form of the `X-Groups` header, as a mapping."""
    if not isinstance(groups, str):
        return groups
    pairs: dict[str, str] = {}
    for pair in filter(str.strip, groups.split(",")):
        attribute, equals, group = (part.strip() for part in pair.partition("="))
        if not equals:
            raise ValueError("write groups as attribute=group, with commas between")
        if pairs.setdefault(attribute, group) != group:
            raise ValueError("one attribute is given two groups")
    return pairs


def _spelled_out(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else value


Attribute = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=NAME_CHARACTERS)
]
Group = Annotated[
    Annotated[str, StringConstraints(max_length=NAME_CHARACTERS)] | None,
    BeforeValidator(_spelled_out, json_schema_input_type=str | float | bool | None),
]
Groups = Annotated[dict[Attribute, Group], Field(max_length=MAX_GROUPS), BeforeValidator(_pairs)]
Name = Annotated[str, StringConstraints(max_length=NAME_CHARACTERS)]
Key = Annotated[str, StringConstraints(max_length=KEY_CHARACTERS)]
LabelName = Annotated[Key, BeforeValidator(_spelled_out, json_schema_input_type=str | float | bool)]
