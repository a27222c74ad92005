"""What a serving worker hands to the recorder, and what it gets back."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from monitoring.names import class_index, find_class


@dataclass(frozen=True, slots=True)
class ModelVersion:
    """Counters, alerts and the reference are all kept for each of these separately."""

    name: str
    version: str
    classes: tuple[str, ...]
    aliases: Mapping[str, str] = field(default_factory=dict, compare=False)
    """Fine names that feedback may use, each with the class that it was merged into."""
    key: int = field(init=False, compare=False, repr=False)
    """Stands for the version in ids and in the ledger. It is never 0."""

    def __post_init__(self) -> None:
        identity = "\0".join((self.name, self.version, *self.classes))
        object.__setattr__(self, "key", zlib.crc32(identity.encode()) or 1)

    @property
    def tag(self) -> str:
        return f"{self.name}:{self.version}" if self.version else self.name

    def class_of(self, label: str) -> str | None:
        """The class that a label means, spelt in any way that a log may spell it."""
        if label in self.classes:
            return label
        if label in self.aliases:
            return self.aliases[label]
        names = (*self.classes, *(fine for fine in self.aliases if fine not in self.classes))
        code = find_class(label.strip(), class_index(names))
        return None if code < 0 else self.class_of(names[code])


class Context(NamedTuple):
    """What is known about one input, in the caller's own spelling."""

    groups: tuple[tuple[str, str], ...] = ()
    subject: str | None = None
    input_id: str | None = None
    usable: bool = True


class Receipt(NamedTuple):
    ids: list[str]
    recorded: bool
    """False when the batch could not be written, so that its ids cannot be labelled."""
