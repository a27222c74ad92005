"""The `EVENHAND_…` variables: secrets that are given as files, and names that mean nothing."""

import difflib
import os
import re
from collections.abc import Collection
from pathlib import Path

from evenhand.core.errors import BadInput

PREFIX = "EVENHAND_"
_SERVICE_LINK = re.compile(
    r"(\w+_)?(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT_\d+_(TCP|UDP|SCTP)(_ADDR|_PORT|_PROTO)?)=.*"
    r"|(\w+_)?PORT=(tcp|udp|sctp)://.*"
)
"""What Kubernetes sets in every pod, for each Service whose name starts with `evenhand`."""


def secret(name: str) -> str | None:
    """The value of `EVENHAND_<NAME>`, or the text of the file that `EVENHAND_<NAME>_FILE` names."""
    variable = PREFIX + name.upper()
    if not (path := os.environ.get(f"{variable}_FILE")):
        return os.environ.get(variable) or None
    if os.environ.get(variable):
        raise BadInput(f"set {variable} or {variable}_FILE, not both")
    try:
        text = Path(path).expanduser().read_text("utf-8-sig").strip()
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not text"
        raise BadInput(f"{variable}_FILE names {path}, which cannot be read: {cause}") from None
    if len(text.splitlines()) != 1:
        fault = "has several lines" if text else "is empty"
        raise BadInput(f"{variable}_FILE names {path}, which {fault}")
    return text


def refuse_unknown(known: Collection[str]) -> None:
    """Raise for a variable whose name, after the prefix, is not one of these in capitals."""
    nested = tuple(f"{name}__" for name in known if "__" in name)
    for variable, value in os.environ.items():
        name = variable.upper().removeprefix(PREFIX)
        if (
            name == variable.upper()
            or name.startswith(nested)
            or name in known
            or _SERVICE_LINK.match(f"{name}={value}")
        ):
            continue
        near = difflib.get_close_matches(name, known, 1) or [k for k in known if k.endswith(name)]
        hint = f"did you mean {PREFIX}{near[0]}?" if near else "docs/settings.md lists them"
        raise BadInput(f"{variable} is not a setting; {hint}")
