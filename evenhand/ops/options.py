"""The options of `ops`. They are written into YAML and PromQL, so each is checked first."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field
from pydantic_core import PydanticCustomError

RULES_OWN_LABELS = "job|model|version|attribute|group|alert|state|class|route|status|le|reason"


def _matching(pattern: str, expected: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise PydanticCustomError("option", "{why}", {"why": f"{text!r} is not {expected}"})
        return text

    return AfterValidator(check)


type Url = Annotated[
    str,
    _matching(r"(https?://[^\s#{}/]|file:///)[^\s#{}]*", "an http, https or file URL without a #"),
]
type Release = Annotated[str, _matching(r"[a-z0-9]([a-z0-9.-]{,51}[a-z0-9])?", "a Helm release")]
type Namespace = Annotated[str, _matching(r"[a-z0-9]([a-z0-9-]{,61}[a-z0-9])?", "a namespace")]
type Target = Annotated[str, _matching(r"([\w.-]+|\[[\da-fA-F:.]+\]):\d{1,5}", "HOST:PORT")]
type Label = Annotated[
    str, _matching(rf"(?!({RULES_OWN_LABELS})$)[a-zA-Z]\w*", "a label that the rules can drop")
]


class Options(BaseModel, frozen=True):
    """What differs from one site to the next. The defaults are what the shipped files say."""

    runbook_url: Url | None = None
    release: Release = "kube-prometheus-stack"
    namespace: Namespace = "evenhand"
    targets: tuple[Target, ...] = Field(("127.0.0.1:3000",), min_length=1)
    instance_labels: tuple[Label, ...] = ()
    state: Path | None = None
