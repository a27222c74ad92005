"""Groups, such as `site=lobby`: how their names are shown, and which of them are watched."""

import unicodedata
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from evenhand.core.categorical import MISSING, Categorical
from evenhand.core.names import NameIndex, Spellings, name_key, names_held_apart
from evenhand.core.prediction_log import UNKNOWN, PredictionLog
from evenhand.core.tolerances import Tolerances

OTHER = "other"
"""The group that collects the values seen after an attribute has reached `max_groups`."""
CROSS = "&"
"""Joins the names and the values of an intersection, as in `sex&age` = `female&young`."""
MAX_LENGTH = 64
MEASURED = {"lighting": ("dark", "normal", "bright")}
"""Groups that the service measures itself. They count as declared."""


def group_label(text: str) -> str:
    """A group or an attribute as it is shown: in lower case, with single spaces, and cut short.

    Whether two of them are the same one is for `name_key` to say.
    """
    folded = unicodedata.normalize("NFKC", text).casefold()
    return " ".join(folded.split())[:MAX_LENGTH].rstrip()


def merge_equal_groups(groups: Mapping[str, Categorical]) -> dict[str, Categorical]:
    """Attributes and groups with equal names as one, each shown in its first spelling."""
    attributes = Spellings()
    merged: dict[str, Categorical] = {}
    for written, column in groups.items():
        attribute = attributes.unify(group_label(written))
        earlier = merged.get(attribute) or Categorical(np.full_like(column.codes, MISSING), ())
        merged[attribute] = overlay_equal_groups(earlier, column)
    return merged


def overlay_equal_groups(under: Categorical, over: Categorical) -> Categorical:
    """Each row's group in `over`, or else in `under`. Equal names get their first spelling."""
    shown = Spellings(under.values)
    labels = [shown.unify(group_label(value)) for value in over.values]
    recoded = Categorical.of([*under.values, *labels, None])
    codes = recoded.codes[len(under.values) :][over.codes]
    return Categorical(np.where(codes == MISSING, under.codes, codes), recoded.values)


def common_spellings(registries: Iterable["GroupRegistry"]) -> dict[str, list[str]]:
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


def rows_of_group(log: PredictionLog, attribute: str, group: str) -> NDArray[np.bool_]:
    """Which rows are in this group, however the log spells it and its attribute."""
    for name, column in log.groups.items():
        if name_key(name) == name_key(attribute):
            index = NameIndex({value: code for code, value in enumerate(column.values)})
            if (code := index.find(group)) != MISSING:
                return np.asarray(column.codes == code)
    return np.zeros(len(log), np.bool_)


class GroupRegistry:
    """The groups that are watched for one model version: those declared, then the first seen.

    Codes are stable: `values[attribute]` only grows, and `UNKNOWN` is always its first entry.
    A name is shown as it was declared, or else as it was first seen.
    """

    def __init__(
        self, tolerances: Tolerances, values: Mapping[str, Iterable[str]] | None = None
    ) -> None:
        self._limits = tolerances
        self._codes = {
            name: {value: code for code, value in enumerate(known)}
            for name, known in (values or {}).items()
        }
        self._attributes = {name_key(name): name for name in reversed(self._codes)}
        """How each known attribute is shown, by its key."""
        self._declared: dict[str, dict[str, str]] = {}
        """By attribute, how each declared group is shown, by its key."""
        for name, known in (*MEASURED.items(), *tolerances.groups.items()):
            self._declare(name).update({_key(value): group_label(value) for value in known})
        self._free: dict[str, int] = {}
        """By attribute, how many more undeclared groups it may take."""
        self._crossings: dict[str, list[str]] = {}
        for names in tolerances.intersections:
            for name in names:
                self._declare(name)
            parts = list(map(self._attribute, names))
            crossing = self._attribute(CROSS.join(parts))
            self._attributes.setdefault(name_key(crossing), crossing)
            self._crossings[crossing] = parts

    @property
    def values(self) -> dict[str, tuple[str, ...]]:
        """Every group admitted so far, by attribute, in the order of their codes."""
        return {name: tuple(codes) for name, codes in self._codes.items()}

    def blank_copy(self) -> "GroupRegistry":
        """A registry with no groups yet, except for equal names that this one holds apart.

        A ledger of release 0.1.0 can hold such names, as `cam-1` and `cam_1` were two groups there.
        """
        apart = {}
        for attribute, codes in self._codes.items():
            if names := names_held_apart(codes):
                apart[attribute] = [UNKNOWN, *names]
        return GroupRegistry(self._limits, apart)

    def admit(self, log: PredictionLog) -> PredictionLog:
        """The log with a column for every attribute seen so far, and no cell `MISSING`."""
        given: dict[str, Categorical] = {}
        for written, column in log.groups.items():
            name = self._attribute(written)
            if name and name not in self._crossings and self._admit_attribute(name, column):
                given[name] = _overlay(given.get(name), self._recode(name, column))
        for name, parts in self._crossings.items():
            if any(part in given for part in parts):
                self._codes.setdefault(name, {UNKNOWN: 0})
                given[name] = self._recode(name, _cross([given.get(p) for p in parts], len(log)))
        absent = np.zeros(len(log), np.int32)
        columns = {
            name: Categorical(given[name].codes if name in given else absent, values)
            for name, values in self.values.items()
        }
        return replace(log, groups=columns)

    def _attribute(self, written: str) -> str:
        name = group_label(written)
        return name if name in self._codes else self._attributes.get(name_key(name), name)

    def _declare(self, written: str) -> dict[str, str]:
        name = self._attribute(written)
        self._attributes.setdefault(name_key(name), name)
        return self._declared.setdefault(name, {})

    def _admit_attribute(self, name: str, column: Categorical) -> bool:
        """Register it if it is new and there is room. False if it is not watched."""
        if name in self._codes:
            return True
        taken = self._codes.keys() - self._declared.keys() - self._crossings.keys()
        if name not in self._declared and len(taken) >= self._limits.max_attributes:
            return False
        if (column.codes == MISSING).all():
            return False
        self._codes[name] = {UNKNOWN: 0}
        self._attributes.setdefault(name_key(name), name)
        return True

    def _recode(self, name: str, column: Categorical) -> Categorical:
        """Values are admitted in the order of their first rows, so batching changes nothing."""
        codes = self._codes[name]
        labels = [group_label(value) or UNKNOWN for value in column.values] + [UNKNOWN]
        found = [codes.get(label, MISSING) for label in labels]
        if MISSING in found:
            index = NameIndex(codes)
            present, first = np.unique(column.codes, return_index=True)
            for code in present[np.argsort(first)].tolist():
                # The parts of an intersection already have their own attributes' spellings.
                exact = name in self._crossings
                known = codes.get(labels[code], MISSING) if exact else index.find(labels[code])
                if known == MISSING:
                    label = self._admit_group(name, labels[code])
                    index.add(label, known := codes[label])
                found[code] = known
        return Categorical(np.array(found, np.int32)[column.codes], tuple(codes))

    def _admit_group(self, name: str, label: str) -> str:
        """Admit a new group, and say under which label: `OTHER` if the attribute is full."""
        codes = self._codes[name]
        if declared := self._as_declared(name, label):
            label = declared
        else:
            if name not in self._free:
                taken = sum(self._as_declared(name, value) is None for value in codes)
                self._free[name] = self._limits.max_groups - taken
            self._free[name] -= 1
            label = label if self._free[name] >= 0 else OTHER
        codes.setdefault(label, len(codes))
        return label

    def _as_declared(self, name: str, label: str) -> str | None:
        """The group's declared spelling; None if it was not declared."""
        if label in (UNKNOWN, OTHER):
            return label
        if name not in self._crossings:
            return self._declared.get(name, {}).get(name_key(label))
        parts, cells = self._crossings[name], label.split(CROSS)
        declared = len(parts) == len(cells) and all(map(self._as_declared, parts, cells))
        return label if declared else None


def _key(written: str) -> str:
    return name_key(group_label(written))


def _overlay(under: Categorical | None, over: Categorical) -> Categorical:
    """Two spellings of one attribute, as a single column."""
    if under is None:
        return over
    return Categorical(np.where(over.codes > 0, over.codes, under.codes), over.values)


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
