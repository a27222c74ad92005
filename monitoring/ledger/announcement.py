"""How a worker tells the monitor about a model version."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import orjson

from evenhand.core.model_version import ModelVersion
from evenhand.core.prediction_log import PredictionLog
from evenhand.monitoring.ledger.arrays import pack_log


@dataclass(frozen=True, slots=True)
class Announcement:
    model: ModelVersion
    reference: bytes
    """A packed log."""
    borrowed: bool = False
    """The reference is another version's, so it never replaces one of this version's own."""

    @classmethod
    def of(cls, model: ModelVersion, reference: PredictionLog) -> Self:
        """A log's subjects are hashed without a key, so they are stored as mere numbers."""
        if (subjects := reference.subject) is not None:
            _, first, places = np.unique(subjects, return_index=True, return_inverse=True)
            numbers = np.where(subjects == 0, 0, first[places] + 1).astype(np.uint64)
            reference = replace(reference, subject=numbers)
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
