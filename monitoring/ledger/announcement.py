"""The message by which a worker registers a model version with the monitor."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import orjson

from evenhand.core.model_version import ModelVersion
from evenhand.core.prediction_log import PredictionLog
from evenhand.monitoring.ledger.arrays import pack_log


@dataclass(frozen=True, slots=True)
class Announcement:
    """A model version and its reference, as a journal carries them."""

    model: ModelVersion
    reference: bytes
    """A `PredictionLog`, packed by `pack_log`."""
    fallback_reference: bool = False
    """Whether the reference is another version's. If so, it never replaces this version's own."""

    @classmethod
    def of(cls, model: ModelVersion, reference: PredictionLog) -> Self:
        return cls(model, pack_log(anonymised(reference)))

    def pack(self) -> tuple[bytes, bytes]:
        return self.reference, orjson.dumps([encode_version(self.model), self.fallback_reference])

    @classmethod
    def unpack(cls, binary: bytes, text: bytes) -> Self:
        model, fallback_reference = orjson.loads(text)
        return cls(decode_version(model), binary, fallback_reference)


def anonymised(log: PredictionLog) -> PredictionLog:
    """The log with plain numbers for subjects, as their hashes could be matched to names."""
    if (subjects := log.subject) is None:
        return log
    _, first, places = np.unique(subjects, return_index=True, return_inverse=True)
    return replace(log, subject=np.where(subjects == 0, 0, first[places] + 1).astype(np.uint64))


def encode_version(model: ModelVersion) -> list[Any]:
    """A model version as the JSON list that journals, snapshots and the database hold."""
    return [model.name, model.version, model.classes, dict(model.aliases)]


def decode_version(fields: list[Any]) -> ModelVersion:
    name, version, classes, aliases = fields
    return ModelVersion(name, version, tuple(classes), aliases)
