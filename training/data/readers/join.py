"""Joins several data sets into one, such as the original photos and later feedback."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from evenhand.core.categorical import Categorical
from evenhand.core.errors import BadInput
from evenhand.training.data.dataset import Dataset, encode_labels


def join(parts: Sequence[Dataset]) -> Dataset:
    """Classes, groups and subjects that are spelt the same are the same in every part."""
    first = parts[0]
    for part in parts:
        if part.kind != first.kind:
            raise BadInput(f"{first.source} holds {first.kind}, but {part.source} {part.kind}")

    def load(key: str) -> bytes:
        number, _, own_key = key.partition(" ")
        return parts[int(number)].load(own_key)

    def joined(columns: list[Categorical | None]) -> Categorical:
        index: dict[str, int] = {}
        pairs = zip(columns, parts, strict=True)
        codes = [
            (column or Categorical.of([None] * len(part))).recode(index) for column, part in pairs
        ]
        return Categorical(np.concatenate(codes), tuple(index))

    classes, labels = encode_labels(
        [part.classes[label] for part in parts for label in part.labels]
    )
    attributes = dict.fromkeys(name for part in parts for name in part.groups)
    subject = next((part.subject_column for part in parts if part.subject_column), None)
    return Dataset(
        source=Path(" + ".join(part.name for part in parts)),
        kind=first.kind,
        classes=classes,
        labels=labels,
        splits=np.concatenate([part.splits for part in parts]),
        paths=np.concatenate([part.paths for part in parts]),
        keys=np.concatenate([f"{number} " + part.keys for number, part in enumerate(parts)]),
        load=load,
        groups={name: joined([part.groups.get(name) for part in parts]) for name in attributes},
        subjects=joined([part.subjects for part in parts]) if subject else None,
        subject_column=subject,
        notes=tuple(dict.fromkeys(note for part in parts for note in part.notes)),
    )
