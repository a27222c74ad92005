"""How a worker tells the monitor about a model version."""

from dataclasses import dataclass
from typing import Any, Self

import orjson

from monitoring.events import ModelVersion
from monitoring.ledger.arrays import pack_log
from monitoring.log import Log


@dataclass(frozen=True, slots=True)
class Announcement:
    model: ModelVersion
    reference: bytes
    """A packed log."""
    borrowed: bool = False
    """The reference is another version's, so it never replaces one of this version's own."""

    @classmethod
    def of(cls, model: ModelVersion, reference: Log) -> Self:
        return cls(model, pack_log(reference))

    def pack(self) -> tuple[bytes, bytes]:
        return self.reference, orjson.dumps([describe(self.model), self.borrowed])

    @classmethod
    def unpack(cls, binary: bytes, text: bytes) -> Self:
        model, borrowed = orjson.loads(text)
        return cls(described(model), binary, borrowed)


def describe(model: ModelVersion) -> list[Any]:
    return [model.name, model.version, model.classes, dict(model.aliases)]


def described(fields: list[Any]) -> ModelVersion:
    name, version, classes, aliases = fields
    return ModelVersion(name, version, tuple(classes), aliases)
