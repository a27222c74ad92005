"""An input's groups, subject and key, from headers, form fields or JSON."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import orjson
from pydantic import ValidationError

from monitoring.errors import BadInput, TooLarge, explain
from monitoring.events import Context
from monitoring.messages import KEY_CHARACTERS, MOST_GROUPS
from service import limits
from service.schemas import About

NO_CONTEXT = Context()


def from_headers(headers: Mapping[bytes, bytes]) -> Context:
    groups = headers.get(b"x-groups")
    subject = headers.get(b"x-subject")
    input_id = headers.get(b"x-input-id")
    return Context(
        _header_groups(_text(groups, "X-Groups")) if groups else (),
        _key(subject, "X-Subject") if subject else None,
        _key(input_id, "X-Input-Id") if input_id else None,
    )


def from_form(fields: Mapping[str, bytes], outer: Context, *, all_json: bool) -> Context:
    """`groups` may be JSON or `a=b,c=d`. BentoML's client writes every field as JSON."""
    values: dict[str, Any] = {}
    for name, field in fields.items():
        values[name] = text = _text(field, name)
        if all_json or (name == "groups" and text.lstrip().startswith("{")):
            try:
                values[name] = orjson.loads(text)
            except orjson.JSONDecodeError:
                raise BadInput(f"the form field {name} is not valid JSON") from None
    return laid_over(_validated(values), outer) if values else outer


def laid_over(about: About, outer: Context) -> Context:
    """What an item says of itself wins over what its request says, attribute by attribute."""
    groups = outer.groups
    if about.groups:
        own = {name.casefold(): group or "" for name, group in about.groups.items()}
        groups = tuple((dict(groups) | own).items())
        if len(groups) > MOST_GROUPS:
            raise BadInput(f"an input has at most {MOST_GROUPS} groups")
    return Context(groups, about.subject or outer.subject, about.input_id or outer.input_id)


@lru_cache(maxsize=1024)
def _header_groups(header: str) -> tuple[tuple[str, str], ...]:
    return laid_over(_validated({"groups": header}), NO_CONTEXT).groups


def _validated(values: Mapping[str, Any]) -> About:
    try:
        return About.model_validate(values)
    except ValidationError as error:
        raise BadInput(explain(error)) from None


def _key(value: bytes, name: str) -> str:
    key = _text(value, name)
    if len(key) > KEY_CHARACTERS:
        raise BadInput(f"{name} has over {KEY_CHARACTERS} characters")
    return key


def _text(value: bytes, name: str) -> str:
    if len(value) > limits.FIELD_BYTES:
        raise TooLarge(f"{name} has over {limits.FIELD_BYTES} bytes")
    try:
        return value.decode()
    except UnicodeDecodeError:
        raise BadInput(f"{name} is not UTF-8") from None
