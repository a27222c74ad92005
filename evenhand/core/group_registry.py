"""Which groups of one model version are watched, and under which codes."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from evenhand.core.categorical import MISSING, Categorical
from evenhand.core.groups import CROSS, MEASURED, OTHER, group_label
from evenhand.core.names import NameIndex, Spellings, name_key, names_held_apart
from evenhand.core.places import Places
from evenhand.core.prediction_log import UNKNOWN, PredictionLog
from evenhand.core.tolerances import Tolerances


@dataclass(slots=True)
class Admission:
    """A log in a registry's codes, and what making room for its groups displaced or left out."""

    log: PredictionLog
    """It has a column for every watched attribute, and no cell is `MISSING`."""
    released_attributes: list[str] = field(default_factory=list)
    released_groups: dict[str, dict[str, int]] = field(default_factory=dict)
    """By attribute, the groups that lost their places, with codes that now mean other groups."""
    unplaced: Counter[str] = field(default_factory=Counter)
    """By attribute, the rows whose group has no place, or whose attribute has none."""

    def released_among[G: tuple[Any, Any]](self, groups: Iterable[G]) -> list[G]:
        """Those of these pairs of attribute and group that have lost their places."""
        if not (self.released_groups or self.released_attributes):
            return []
        return [
            pair
            for pair in groups
            if pair[0] in self.released_attributes
            or pair[1] in self.released_groups.get(pair[0], ())
        ]


class GroupRegistry:
    """The groups that are watched for one model version: those declared, and the busiest others.

    A group keeps its code for as long as it keeps its place, and `UNKNOWN` is always code 0. A name
    is shown as it was declared, or else as it was first seen.
    """

    def __init__(
        self, tolerances: Tolerances, values: Mapping[str, Iterable[str]] | None = None
    ) -> None:
        self._limits = tolerances
        self._codes = {
            name: {value: code for code, value in enumerate(known)}
            for name, known in (values or {}).items()
        }
        self.values = {name: tuple(codes) for name, codes in self._codes.items()}
        """The watched groups, by attribute, in the order of their codes."""
        self._attributes = {name_key(name): name for name in reversed(self._codes)}
        """How each known attribute is shown, by its key."""
        self._declared: dict[str, dict[str, str]] = {}
        """By attribute, how each declared group is shown, by its key."""
        for name, known in (*MEASURED.items(), *tolerances.groups.items()):
            self._declare(name).update({_key(value): group_label(value) for value in known})
        self.crossings: dict[str, list[str]] = {}
        """The declared intersections, each with its attributes."""
        for names in tolerances.intersections:
            for name in names:
                self._declare(name)
            parts = list(map(self._attribute, names))
            crossing = self._attribute(CROSS.join(parts))
            self._attributes.setdefault(name_key(crossing), crossing)
            self.crossings[crossing] = parts
        undeclared = [name for name in self._codes if name not in self._reserved_attributes]
        self._attribute_places = Places(tolerances.max_attributes, undeclared)
        self._group_places: dict[str, Places] = {}

    @property
    def declared_attributes(self) -> list[str]:
        return list(self._declared)

    def is_declared(self, attribute: str, group: str) -> bool:
        return self._as_declared(attribute, group) is not None

    def admit(self, log: PredictionLog) -> Admission:
        """Count the log's groups as traffic, give places to those that earn them, and recode it."""
        admission = Admission(log)
        self._place_attributes(admission)
        admission.log = self._recoded(log, admission)
        return admission

    def recode(self, log: PredictionLog) -> PredictionLog:
        """The log in the present codes, for rows that were admitted before."""
        return self._recoded(log, None)

    @property
    def _reserved_attributes(self) -> set[str]:
        return self._declared.keys() | self.crossings.keys()

    def _attribute(self, written: str) -> str:
        name = group_label(written)
        return name if name in self._codes else self._attributes.get(name_key(name), name)

    def _declare(self, written: str) -> dict[str, str]:
        name = self._attribute(written)
        self._attributes.setdefault(name_key(name), name)
        return self._declared.setdefault(name, {})

    def _place_attributes(self, admission: Admission) -> None:
        rows: Counter[str] = Counter()
        spellings, reserved = Spellings(self._codes), self._reserved_attributes
        for written, column in admission.log.groups.items():
            name = spellings.unify(self._attribute(written))
            if name and name not in self.crossings:
                rows[name] += int(np.count_nonzero(column.codes != MISSING))
        competing = {name: count for name, count in rows.items() if count and name not in reserved}
        for name in self._attribute_places.update(competing):
            if name in self._codes:
                admission.released_attributes.append(name)
                del self._codes[name], self.values[name]
                self._attributes.pop(name_key(name), None)
                self._group_places.pop(name, None)
        for name, count in (+rows).items():
            if name in reserved or name in self._attribute_places:
                self._open(name)
            else:
                admission.unplaced[name] = count

    def _open(self, attribute: str) -> None:
        if attribute not in self._codes:
            self._codes[attribute], self.values[attribute] = {UNKNOWN: 0}, (UNKNOWN,)
            self._attributes.setdefault(name_key(attribute), attribute)

    def _recoded(self, log: PredictionLog, admission: Admission | None) -> PredictionLog:
        written: dict[str, Categorical] = {}
        for spelt, column in log.groups.items():
            if (name := self._attribute(spelt)) in self._codes and name not in self.crossings:
                written[name] = _overlay(written[name], column) if name in written else column
        given = {name: self._column(name, column, admission) for name, column in written.items()}
        for name, parts in self.crossings.items():
            if any(part in given for part in parts):
                self._open(name)
                crossed = _cross([given.get(part) for part in parts], len(log))
                given[name] = self._column(name, crossed, admission)
        absent = np.zeros(len(log), np.int32)
        columns = {
            name: given.get(name) or Categorical(absent, values)
            for name, values in self.values.items()
        }
        return replace(log, groups=columns)

    def _column(self, name: str, column: Categorical, admission: Admission | None) -> Categorical:
        labels = self._labels(name, column)
        if admission:
            rows: Counter[str] = Counter()
            counts = np.bincount(column.codes - MISSING).tolist()
            for code, label in labels.items():
                rows[label] += counts[code - MISSING]
            self._place_groups(name, rows, admission)
        codes = self._codes[name]
        recoded = np.zeros(len(column.values) + 1, np.int32)
        recoded[list(labels)] = [codes.get(label, codes.get(OTHER, 0)) for label in labels.values()]
        return Categorical(recoded[column.codes], self.values[name])

    def _labels(self, name: str, column: Categorical) -> dict[int, str]:
        """How each of the column's values is shown, by its code, in the order of its first row."""
        first = np.full(len(column.values) + 1, len(column.codes))
        first[column.codes[::-1]] = np.arange(len(column.codes))[::-1]
        present = np.flatnonzero(first[:-1] < len(column.codes))
        values, codes = column.values, self._codes[name]
        labels = {
            code: values[code] if values[code] in codes else group_label(values[code]) or UNKNOWN
            for code in present[np.argsort(first[present])].tolist()
        }
        new = {code: label for code, label in labels.items() if label not in codes}
        # The parts of an intersection already have their own attributes' spellings.
        if new and name not in self.crossings:
            shown = list(self.values[name])
            index = NameIndex(codes)
            for code, label in new.items():
                if (known := index.find(label)) == MISSING:
                    shown.append(self._as_declared(name, label) or label)
                    index.add(shown[-1], known := len(shown) - 1)
                labels[code] = shown[known]
        return labels

    def _place_groups(self, name: str, rows: Mapping[str, int], admission: Admission) -> None:
        codes = self._codes[name]
        if name not in self._group_places:
            holders = [group for group in codes if not self.is_declared(name, group)]
            self._group_places[name] = Places(self._limits.max_groups, holders)
        places = self._group_places[name]
        competing = {
            group: count
            for group, count in rows.items()
            if group in places or not self.is_declared(name, group)
        }
        displaced = places.update(competing)
        if not displaced and codes.keys() >= rows.keys():
            return
        released = {group: codes.pop(group) for group in displaced if group in codes}
        free = list(released.values())
        for group, count in rows.items():
            if group in competing and group not in places:
                admission.unplaced[name] += count
            elif group not in codes:
                codes[group] = free.pop() if free else len(codes)
        if released:
            admission.released_groups[name] = released
        if released or admission.unplaced[name]:
            codes.setdefault(OTHER, len(codes))
        self.values[name] = tuple(sorted(codes, key=codes.__getitem__))

    def _as_declared(self, name: str, label: str) -> str | None:
        """The group's declared spelling; None if it was not declared."""
        if label in (UNKNOWN, OTHER):
            return label
        if name not in self.crossings:
            return self._declared.get(name, {}).get(name_key(label))
        parts, cells = self.crossings[name], label.split(CROSS)
        declared = len(parts) == len(cells) and all(map(self._as_declared, parts, cells))
        return label if declared else None


def common_spellings(registries: Iterable[GroupRegistry]) -> dict[str, list[str]]:
    """The attributes and groups of several model versions, each in its first version's spelling.

    Equal names that one version holds apart are all kept.
    """

    def extend(known: list[str], names: Collection[str]) -> list[str]:
        spellings, apart = Spellings(known), names_held_apart(names)
        unified = [name if name in apart else spellings.unify(name) for name in names]
        known += [name for name in unified if name not in known]
        return unified

    attributes: list[str] = []
    groups: dict[str, list[str]] = {}
    for values in (registry.values for registry in registries):
        for attribute, own in zip(extend(attributes, values), values.values(), strict=True):
            extend(groups.setdefault(attribute, []), own)
    return groups


def _key(written: str) -> str:
    return name_key(group_label(written))


def _overlay(under: Categorical, over: Categorical) -> Categorical:
    """Two spellings of one attribute, as a single column."""
    codes = np.where(over.codes == MISSING, under.codes, over.codes + len(under.values))
    return Categorical(codes.astype(np.int32), under.values + over.values)


def _cross(parts: list[Categorical | None], rows: int) -> Categorical:
    """The intersection of admitted columns; missing wherever one of them is unknown."""
    columns = [part for part in parts if part is not None]
    if len(columns) < len(parts):
        return Categorical(np.full(rows, MISSING, np.int32), ())
    shape = [len(column.values) for column in columns]
    joint = np.ravel_multi_index([column.codes for column in columns], shape)
    present, codes = np.unique(joint, return_inverse=True)
    values = tuple(
        CROSS.join(c.values[i] for c, i in zip(columns, cell, strict=True)) if all(cell) else ""
        for cell in zip(*np.unravel_index(present, shape), strict=True)
    )
    return Categorical(codes.astype(np.int32), values)
