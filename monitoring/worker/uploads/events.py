"""Reads the body of `/events`: predictions made elsewhere, in the log format."""

import codecs
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from evenhand.core.categorical import MISSING
from evenhand.core.errors import BadInput, TooLarge
from evenhand.core.log_format import LogFormat
from evenhand.core.log_reader import parse_log, split_versions
from evenhand.core.model_version import ModelVersion
from evenhand.core.prediction_log import PredictionLog
from evenhand.core.schemas.events import EventsResult
from evenhand.core.schemas.failures import Refusal
from evenhand.core.schemas.fields import KEY_CHARACTERS, MAX_GROUPS, NAME_CHARACTERS
from evenhand.core.tables import Table, stream_table
from evenhand.monitoring.ledger.group_encoding import encode_groups
from evenhand.monitoring.ledger.ids import IdSigner
from evenhand.monitoring.ledger.rows import EVENT_ID, GROUPS, INPUT_ID, LedgerRows, pack_events

MAX_EVENTS = 250_000
MAX_SCORES = 16_000_000
"""Rows times classes."""
MAX_VERSIONS = 64
"""Events can name new versions until the ledger knows this many."""


class EventBatch(NamedTuple):
    """The events of one model version: those accepted, packed for a journal frame."""

    model: ModelVersion
    refused: int
    rows: int
    packed: tuple[bytes, bytes]


def read_events(
    body: bytes,
    *,
    default: ModelVersion | None,
    known: Collection[ModelVersion],
    signer: IdSigner,
    now: float,
    log_format: LogFormat,
) -> tuple[list[EventBatch], EventsResult]:
    """One batch for each version. A new version has the classes of the `default` one."""
    versions = _VersionResolver(default, known)
    parts: dict[ModelVersion, list[tuple[LedgerRows, NDArray[np.int32]]]] = {}
    refusals: list[Refusal] = []
    refused: Counter[ModelVersion | None] = Counter()
    seen = 0
    for table in stream_table(
        _on_one_line(body), expect=log_format.expected, name="the events", parquet=False
    ):
        seen += len(table)
        for model, own in versions.split(table):
            limit = min(MAX_EVENTS, MAX_SCORES // len(model.classes)) if model else MAX_EVENTS
            if seen > limit:
                raise TooLarge(f"send at most {limit:,} events at a time")
            if model:
                log = parse_log(own, model.classes, aliases=model.aliases, log_format=log_format)
                rows, good = _rows(log, own, log_format, signer, now), np.ones(len(own), np.bool_)
                good[list(own.refusals or ())] = False
                labels = np.full(len(own), MISSING, np.int32) if log.label is None else log.label
                parts.setdefault(model, []).append((rows[good], labels[good]))
            refused[model] += len(own.refusals or ())
            refusals += [
                Refusal(row=int(own.rows[index]), code="invalid", message=message)
                for index, message in (own.refusals or {}).items()
            ]
    batches = []
    for model, pieces in parts.items():
        rows = LedgerRows.concatenate([rows for rows, _ in pieces])
        labels = np.concatenate([labels for _, labels in pieces])
        batches.append(EventBatch(model, refused[model], len(rows), pack_events(rows, labels)))
    if refused[None] and versions.default:
        batches.append(EventBatch(versions.default, refused[None], 0, (b"", b"")))
    refusals.sort(key=lambda refusal: refusal.row)
    accepted = sum(batch.rows for batch in batches)
    return batches, EventsResult(accepted=accepted, refused=len(refusals), refusals=refusals)


class _VersionResolver:
    """Finds the model version that each event names, and adds new ones up to a limit."""

    def __init__(self, default: ModelVersion | None, known: Collection[ModelVersion]) -> None:
        self._template = default
        self.default = default or next(iter(known), None)
        self._known = {(m.name, m.version): m for m in [*reversed(list(known)), default] if m}

    def split(self, table: Table) -> list[tuple[ModelVersion | None, Table]]:
        """Each version's rows, as a lenient table; those without a version are all refused."""
        if not len(table):
            return []
        if self.default is None:
            raise BadInput("no model is known yet; start the monitor with --reference")
        rows: dict[ModelVersion | None, list[NDArray[np.intp]]] = {}
        for named, own in split_versions(table).items():
            rows.setdefault(self._resolve(self.default, *named), []).append(own)
        split = []
        for model, parts in rows.items():
            part = table.take(np.sort(np.concatenate(parts))).lenient()
            if model is None:
                part.refuse(
                    np.ones(len(part), np.bool_),
                    "its model and version are not known here, and no more can be added",
                )
            split.append((model, part))
        return split

    def _resolve(self, default: ModelVersion, name: str, version: str) -> ModelVersion | None:
        name = name or default.name
        named = name, version or (default.version if name == default.name else "")
        room = len(self._known) < MAX_VERSIONS and max(map(len, named)) <= NAME_CHARACTERS
        if named not in self._known and self._template and room:
            self._known[named] = ModelVersion(
                *named, self._template.classes, self._template.aliases
            )
        return self._known.get(named)


def _rows(
    log: PredictionLog, table: Table, log_format: LogFormat, signer: IdSigner, now: float
) -> LedgerRows:
    rows = LedgerRows.blank(len(log), classes=len(log.classes))
    rows.table["predicted"] = log.predicted
    rows.table["scores"] = np.nan if log.scores is None else log.scores
    rows.table["usable"] = (log.predicted != MISSING) & (True if log.usable is None else log.usable)
    rows.table["time"] = now if log.time is None else np.fmin(log.time, now)
    if subject := log_format.find(table, "subject"):
        subjects = table.column(subject)
        hashes = np.array([*map(signer.subject, subjects.values), 0], np.uint64)
        rows.table["subject"] = hashes[subjects.codes]
    for place, name in ((INPUT_ID, "input_id"), (EVENT_ID, "id")):
        if found := log_format.find(table, name):
            texts = table.texts(found)
            long = np.array([len(text) > KEY_CHARACTERS for text in texts])
            table.refuse(long, f"its {name} has over {KEY_CHARACTERS:,} characters")
            rows.texts[:, place] = [text or None for text in texts]
    groups: list[tuple[tuple[str, str], ...]] = [()] * len(log)
    for attribute, column in log.groups.items():
        pairs = [((attribute, value),) for value in column.values] + [()]
        groups = [
            pairs_so_far + pairs[code] if len(pairs_so_far) <= MAX_GROUPS else pairs_so_far
            for pairs_so_far, code in zip(groups, column.codes.tolist(), strict=True)
        ]
    many = np.array([len(pairs_so_far) > MAX_GROUPS for pairs_so_far in groups])
    table.refuse(many, f"it has over {MAX_GROUPS} groups")
    rows.texts[:, GROUPS] = list(map(encode_groups, groups))
    return rows


def _on_one_line(body: bytes) -> bytes:
    """A single JSON object is one row of JSON Lines, however it is laid out."""
    text = body.removeprefix(codecs.BOM_UTF8).strip()
    if text.startswith(b"{") and len(text) < 1 << 20:
        try:
            orjson.loads(text)
        except orjson.JSONDecodeError:
            return body
        return b" ".join(text.splitlines())
    return body
