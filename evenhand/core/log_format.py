"""Which column of a log plays which role: by the usual names, or as the user says."""

import glob
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from evenhand.core.errors import BadInput
from evenhand.core.names import name_key
from evenhand.core.outcomes import NO_OUTCOMES, Outcomes

if TYPE_CHECKING:
    from evenhand.core.tables import Table

USUAL_NAMES = {
    "label": ("label",),
    "predicted": ("predicted", "prediction"),
    "score": ("score", "probability"),
    "time": ("time", "timestamp"),
    "id": ("id",),
    "input_id": ("input_id",),
    "subject": ("subject",),
}
"""By role."""
FIXED_NAMES = ("usable", "model", "version")


@dataclass(frozen=True, slots=True)
class LogFormat:
    """How to read a log. A table that lacks a named column is read by the usual names."""

    columns: Mapping[str, str] = field(default_factory=dict)
    """By role."""
    groups: Sequence[str] = ()
    """Columns that are attributes, besides those called `group_<attribute>`."""
    outcomes: Outcomes = NO_OUTCOMES

    def __post_init__(self) -> None:
        for role in self.columns.keys() - USUAL_NAMES.keys():
            raise BadInput(f"a log has no role {role!r}; its roles are {', '.join(USUAL_NAMES)}")
        keys = list(map(name_key, self.columns.values()))
        for role, name in self.columns.items():
            if keys.count(name_key(name)) > 1 and role not in ("id", "input_id", "subject"):
                raise BadInput(f"--column gives {name} two roles")

    @property
    def named(self) -> tuple[str, ...]:
        """The columns that the user named."""
        return (*self.columns.values(), *self.groups)

    @property
    def expected(self) -> tuple[str, ...]:
        """What tells the header from a title above it."""
        usual = (name for names in USUAL_NAMES.values() for name in names)
        return (*usual, *FIXED_NAMES, "score_*", "group_*", *map(glob.escape, self.named))

    def find(self, table: "Table", role: str) -> str | None:
        """The header's spelling of the column that has this role."""
        named = table.find(self.columns[role]) if role in self.columns else None
        return named or table.find(*filter(self._is_free, USUAL_NAMES[role]))

    def group_columns(self, table: "Table") -> dict[str, str]:
        """By attribute."""
        named = [column for name in self.groups if (column := table.find(name))]
        usual = prefixed(table, "groups?")
        return usual | {column: column for column in named if column not in usual.values()}

    def score_columns(self, table: "Table") -> dict[str, str]:
        """By class. In JSON the scores may also be one object, `scores`."""
        nested = prefixed(table, "scores")
        answers = nested and table.find("confidence") and self.find(table, "label")
        if answers and not self.find(table, "predicted"):
            raise BadInput(
                f"{table.origin.name} looks like answers of /predict, whose `label` is the"
                " prediction; in a log `label` is the truth, so rename it to `predicted`"
            )
        found = prefixed(table, "score") or nested
        return {name: column for name, column in found.items() if self._is_free(column)}

    def lone_score(self, table: "Table") -> str | None:
        """The column with the positive class's probability, where there is not one for each class.

        Beside a prediction, `score` may be the confidence in it, so there it must be named.
        """
        if "score" in self.columns and (named := table.find(self.columns["score"])):
            return named
        if self.score_columns(table) or self.find(table, "predicted"):
            return None
        return self.find(table, "score")

    def unused_columns(self, table: "Table") -> list[str]:
        used = {
            *(self.find(table, role) for role in USUAL_NAMES if role != "score"),
            *self.score_columns(table).values(),
            *self.group_columns(table).values(),
            self.lone_score(table),
        }
        known = (*FIXED_NAMES, "confidence", "")
        return [name for name in table.names if name not in used and name_key(name) not in known]

    def _is_free(self, name: str) -> bool:
        return name_key(name) not in map(name_key, self.named)


USUAL_FORMAT = LogFormat()


def columns_by_role(pairs: Sequence[str]) -> dict[str, str]:
    """From `ROLE=NAME` pairs, as `--column` takes them."""
    columns: dict[str, str] = {}
    for pair in pairs:
        role, _, name = pair.partition("=")
        if not name.strip():
            raise BadInput(f"--column takes ROLE=NAME, such as label=income, and not {pair!r}")
        if columns.setdefault(name_key(role), name.strip()) != name.strip():
            raise BadInput(f"--column names two columns for {role}")
    return columns


def prefixed(table: "Table", prefix: str) -> dict[str, str]:
    """The columns such as `score_happy` or `Score Happy`, by what follows the prefix."""
    pattern = re.compile(rf"{prefix}(?:_|[ .:-]+)(.+)", re.IGNORECASE | re.DOTALL)
    found: dict[str, str] = {}
    for spelt in table.names:
        if match := pattern.fullmatch(unicodedata.normalize("NFC", spelt.strip())):
            if match[1].strip() in found:
                raise BadInput(f"{table.origin.name} has two columns called {spelt}")
            found[match[1].strip()] = spelt
    return found
