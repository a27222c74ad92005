"""What a serving worker hands to the recorder with each input, and what it gets back."""

from typing import NamedTuple


class InputContext(NamedTuple):
    """What is known about one input, in the caller's own spelling."""

    groups: tuple[tuple[str, str], ...] = ()
    subject: str | None = None
    input_id: str | None = None
    usable: bool = True


class Receipt(NamedTuple):
    """The ids of a recorded batch of predictions."""

    ids: list[str]
    recorded: bool
    """False when the batch could not be written, so that its ids cannot be labelled."""
