"""Notes how a replay read its files, where that may make the result misleading."""

import numpy as np

from evenhand.core.categorical import MISSING
from evenhand.core.errors import BadInput
from evenhand.core.log_format import LogFormat
from evenhand.core.outcomes import Outcomes
from evenhand.core.prediction_log import PredictionLog
from evenhand.core.schemas.figures import DEFAULT_THRESHOLD
from evenhand.core.tables import Table

COLUMNS_LISTED = 10
MAX_LOW_SHARE = 0.01
"""Up to this share of predictions may be of the lower score, as overrides are."""


class ColumnUse:
    """Is shown each piece of the files, and remembers what was not used or had to be assumed."""

    def __init__(self, log_format: LogFormat) -> None:
        self._format = log_format
        self._unused: dict[str, None] = {}
        self._in_the_log: set[str] = set()
        self._contradicted, self._other_threshold = False, ""
        self.decided_by_score = False
        """Whether any row had scores and no prediction."""

    def see_log(self, table: Table) -> None:
        self._in_the_log |= {name for name in self._format.named if table.find(name)}
        if len(self._unused) < COLUMNS_LISTED:
            self._unused.update(dict.fromkeys(self._format.unused_columns(table)))

    def see_decisions(self, table: Table, log: PredictionLog, outcomes: Outcomes) -> None:
        """For a table and the log that was read from it."""
        predicted = self._format.find(table, "predicted")
        if len(log.classes) == 2 and not self.decided_by_score:
            blank = table.column(predicted).codes == MISSING if predicted else True
            self.decided_by_score = bool(((log.predicted != MISSING) & blank).any())
        if predicted and outcomes.threshold and log.scores is None:
            self._contradicted = True
        if not predicted or len(log.classes) != 2 or log.scores is None:
            return
        given = np.flatnonzero((log.predicted != MISSING) & ~np.isnan(log.scores[:, 0]))
        chosen = log.scores[given, log.predicted[given]]
        if outcomes.threshold:
            differs = outcomes.decide(log.scores[given], log.classes) != log.predicted[given]
            self._contradicted |= bool(differs.any())
        elif (low := chosen < DEFAULT_THRESHOLD - 1e-6).sum() > MAX_LOW_SHARE * len(given):
            name = log.classes[log.predicted[given[chosen.argmin()]]]
            self._other_threshold = (
                f"{table.origin.name} predicts {name} at scores down to {chosen[low].min():.3g}"
            )

    def check(self) -> None:
        """Refuse to compare rows that were decided at 0.5 with rows that plainly were not."""
        if self.decided_by_score and self._other_threshold:
            raise BadInput(
                f"{self._other_threshold}, but other rows have no prediction, and would be judged"
                " at 0.5. Give the model's --positive and --threshold"
            )

    def notes(self) -> list[str]:
        notes = []
        if self._contradicted:
            notes.append(
                "A file has predictions, and they do not all follow from --threshold and its"
                " scores. The predictions were used."
            )
        if absent := [name for name in self._format.named if name not in self._in_the_log]:
            notes.append(f"Only the reference has the columns {', '.join(absent)}.")
        if self._unused:
            notes.append(
                f"Columns that were not used: {', '.join(list(self._unused)[:COLUMNS_LISTED])}."
                " --column ROLE=NAME gives one a role, such as label,"
                " and --groups makes it a group."
            )
        return notes
