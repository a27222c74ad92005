"""Errors in what the caller gave, each with its HTTP status.

Raise one with a sentence that names the cause. The service answers with its status and code,
and the command line prints the sentence and exits with 2.
"""

import traceback
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class BadInput(Exception):
    """The input cannot be used as it is."""

    status = 400
    code = "bad_input"

    def __init__(self, message: str, *, code: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.code = code or self.code


class TooLarge(BadInput):
    """The input is past a stated limit."""

    status = 413
    code = "too_large"


class Unreadable(BadInput):
    """The bytes are not the kind of file that the model takes."""

    status = 415
    code = "unreadable"


class Unusable(BadInput):
    """The file is valid but holds nothing to classify: silence, no words, no face."""

    status = 422
    code = "unusable"


class Conflict(BadInput):
    """The request is valid, but the monitor's present state does not allow it."""

    status = 409
    code = "conflict"


class Unavailable(BadInput):
    """The ledger or the monitor cannot do this now. Nothing is lost by trying again."""

    status = 503
    code = "unavailable"


def format_fault(error: Exception, work: str) -> str:
    """A traceback for the log, without the exception's message, which may quote an input."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    return f"{type(error).__name__} in {work}\n{frames}"


def describe_invalid(error: "ValidationError") -> str:
    """The first two things that pydantic found wrong, as `field: cause`, without the values.

    A misspelt field is two: one that is missing, and one that is unknown.
    """
    causes = []
    for each in error.errors(include_input=False)[:2]:
        place = ".".join(map(str, each["loc"]))[:200]
        causes.append(f"{place}: {each['msg']}" if place else each["msg"])
    return "; ".join(causes)
