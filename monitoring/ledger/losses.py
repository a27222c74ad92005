"""The count of records that the ledger should hold and does not."""

import logging
import sqlite3
from collections import Counter
from typing import Literal, get_args

from evenhand.monitoring.ledger.database import read_marks, write_marks

logger = logging.getLogger("evenhand")

type LossReason = Literal["damaged_journal", "damaged_ledger", "missing_prediction"]
REASONS: tuple[LossReason, ...] = get_args(LossReason.__value__)


class Losses:
    """Counts and logs each loss, by reason. The counts are committed with the ledger."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        marks = read_marks(database)
        self.counts = Counter({reason: int(marks.get(f"lost.{reason}", 0)) for reason in REASONS})

    def count(self, reason: LossReason, records: int, cause: str) -> None:
        if records > 0:
            self.counts[reason] += records
            write_marks(self._database, {f"lost.{reason}": self.counts[reason]})
            fields = {"reason": reason, "records": records}
            logger.error("Lost %d record(s): %s", records, cause, extra={"fields": fields})
