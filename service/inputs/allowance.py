"""The memory that one piece of decoding may take.

A decoder claims what a file's header says that it will need, before it allocates any of it. A
server runs decoders within an allowance, and starts a job again with more if a claim passes it.
Without an allowance, as in training, every claim is granted.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

from evenhand.core.errors import BadInput


class Allowance(NamedTuple):
    """What a job has been given, or what it turned out to need."""

    size: int
    """Bytes, at the job's peak."""
    isolated: bool
    """Whether it has a process to itself, which is killed if it takes more."""


class _Exceeded(BaseException):
    """Not an `Exception`, which the decoders would report as a damaged file."""


_current: ContextVar[Allowance | None] = ContextVar("allowance", default=None)


def claim(size: int) -> None:
    """Say how many bytes the job will hold in all at the peak of its next step."""
    if (given := _current.get()) and size > given.size:
        raise _Exceeded(given._replace(size=size))


def require_isolation() -> None:
    """Say that the next step needs its own process, as when no header bounds its cost."""
    if (given := _current.get()) and not given.isolated:
        raise _Exceeded(given._replace(isolated=True))


def run_within(allowance: Allowance, job: Callable[[], Any]) -> Any:
    """The job's result, or the `BadInput` that it raised, or the larger `Allowance` it needs."""
    token = _current.set(allowance)
    try:
        return job()
    except _Exceeded as exceeded:
        return exceeded.args[0]
    except BadInput as error:
        # Their frames hold the decoded picture, which must be freed with its allowance.
        error.__cause__ = error.__context__ = None
        return error.with_traceback(None)
    finally:
        _current.reset(token)
