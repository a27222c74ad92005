"""The ledger's format for rows of predictions."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np
import orjson
from numpy.typing import ArrayLike, NDArray

from evenhand.core.categorical import MISSING
from evenhand.core.prediction_log import PredictionLog
from evenhand.monitoring.ledger.frames import Frame
from evenhand.monitoring.ledger.group_encoding import group_columns

GROUPS, INPUT_ID, EVENT_ID = range(3)
ERASED = -1
"""The `original` of a row that was erased. Like a duplicate, it is in no span."""
NOT_GIVEN = MISSING.to_bytes(4, "little", signed=True)


@cache
def row_type(classes: int) -> np.dtype[np.void]:
    return np.dtype(
        [
            ("address", "<i8"),
            ("original", "<i8"),  # the address of the row that this duplicates, or 0
            ("time", "<f8"),
            ("subject", "<u8"),
            ("predicted", "<i4"),
            ("usable", "?"),
            ("scores", "<f4", (classes,)),
        ]
    )


@dataclass(frozen=True, slots=True)
class LedgerRows:
    """A batch of predictions as a structured array of numbers and three columns of text."""

    table: NDArray[np.void]
    texts: NDArray[np.object_]
    """The columns `GROUPS` (encoded), `INPUT_ID` and `EVENT_ID`. The last two may be None."""

    @classmethod
    def blank(cls, count: int, *, classes: int) -> Self:
        return cls(np.zeros(count, row_type(classes)), np.full((count, 3), None, object))

    @classmethod
    def of_predictions(cls, frames: Sequence[Frame], *, classes: int) -> Self:
        """From frames that follow one another. A row without finite scores was refused.

        A frame has its rows' scores and then, unless each is that of the highest, their classes.
        """
        cut = [(f.binary, 4 * classes * f.rows, f.rows) for f in frames]
        joined = b"".join([binary[:end] for binary, end, _ in cut])
        scores = np.frombuffer(joined, "<f4").reshape(-1, classes)
        chosen = b"".join([binary[end:] or NOT_GIVEN * rows for binary, end, rows in cut])
        predicted = np.frombuffer(chosen, "<i4")
        predicted = np.where(predicted == MISSING, scores.argmax(axis=1), predicted)
        cells = orjson.loads(b"[%b]" % b",".join([f.text[1:-1] for f in frames]))
        answered = np.isfinite(scores).all(axis=1)
        rows = cls.blank(len(scores), classes=classes)
        rows.table["time"] = np.repeat([f.time for f in frames], [f.rows for f in frames])
        rows.table["scores"] = scores
        rows.table["predicted"] = np.where(answered, predicted, MISSING)
        rows.texts[:, GROUPS] = cells[0::4]
        rows.texts[:, INPUT_ID] = cells[1::4]
        rows.table["subject"] = cells[2::4]
        rows.table["usable"] = answered & np.array(cells[3::4], bool)
        return rows

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        return cls(
            np.concatenate([part.table for part in parts]),
            np.concatenate([part.texts for part in parts]),
        )

    @classmethod
    def unpack(cls, binary: bytes, text: bytes, *, classes: int) -> Self:
        table = np.frombuffer(binary, row_type(classes)).copy()
        return cls(table, np.array(unpack_texts(text), object).T)

    def pack(self) -> tuple[bytes, bytes]:
        return self.table.tobytes(), zlib.compress(orjson.dumps(self.texts.T.tolist()), 1)

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: slice | NDArray[Any]) -> LedgerRows:
        return LedgerRows(self.table[rows], self.texts[rows])

    def assign_addresses(self, *, first: int) -> None:
        self.table["address"] = first + np.arange(len(self))

    def set_originals(self, rows: NDArray[np.intp], originals: ArrayLike) -> None:
        """Mark rows as duplicates of those at the addresses `originals`; 0 is for no duplicate."""
        self.table["original"][rows] = originals

    def erase(self, rows: NDArray[np.bool_]) -> None:
        """Blank these rows. They keep their addresses, as a chunk has no gaps."""
        blank = np.zeros(np.count_nonzero(rows), self.table.dtype)
        blank["address"], blank["original"] = self.table["address"][rows], ERASED
        self.table[rows], self.texts[rows] = blank, ("", None, None)

    def set_groups(self, encoded: Sequence[str]) -> None:
        self.texts[:, GROUPS] = encoded

    def to_log(self, classes: tuple[str, ...], *, attributes: Iterable[str]) -> PredictionLog:
        """The rows as a log. `attributes` are those declared or monitored, and always kept."""
        scores, predicted, subject, time, usable = (
            np.array(self.table[name])
            for name in ("scores", "predicted", "subject", "time", "usable")
        )
        return PredictionLog(
            classes=classes,
            predicted=predicted,
            scores=None if np.isnan(scores[:, 0]).all() else scores,
            groups=group_columns(self.texts[:, GROUPS].tolist(), known=attributes),
            subject=subject if subject.any() else None,
            time=time,
            usable=usable,
        )


def unpack_texts(text: bytes) -> list[list[str | None]]:
    columns: list[list[str | None]] = orjson.loads(zlib.decompress(text))
    return columns


def pack_events(rows: LedgerRows, labels: NDArray[np.int32]) -> tuple[bytes, bytes]:
    binary, text = rows.pack()
    return labels.astype("<i4").tobytes() + binary, text


def unpack_events(frame: Frame, *, classes: int) -> tuple[LedgerRows, NDArray[np.int32]]:
    """The rows, and the class of each one's label."""
    labels = np.frombuffer(frame.binary, "<i4", frame.rows)
    return LedgerRows.unpack(frame.binary[labels.nbytes :], frame.text, classes=classes), labels
