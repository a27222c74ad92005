"""Validates feedback against the ledger's predictions and the models' classes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from evenhand.core.errors import BadInput
from evenhand.core.model_version import ModelVersion
from evenhand.core.schemas.failures import Refusal
from evenhand.core.schemas.feedback import Feedback, FeedbackResult
from evenhand.monitoring.ledger.group_encoding import encode_groups
from evenhand.monitoring.ledger.ids import IdSigner, event_keys, input_keys, looks_minted
from evenhand.monitoring.ledger.transport import ABSENT, EXPIRED
from evenhand.monitoring.worker.uploads.feedback import FeedbackUpload

type UntimedLabel = tuple[int, str, str, str]
"""A `ReceivedLabel` without its time."""


@dataclass(frozen=True, slots=True, kw_only=True)
class FeedbackValidator:
    """Gives each item of one upload its outcome: accepted, pending, expired, unknown or invalid.

    A signed id is checked locally. Only input ids and event ids need a look-up by the monitor.
    """

    signer: IdSigner
    models: Mapping[int, ModelVersion]
    expired_until: float
    look_up: Callable[[Sequence[int]], list[int]]
    has_event_ids: bool
    """Whether events bring ids of their own. If so, an id not minted here may still arrive."""
    _label_errors: dict[tuple[int, str], str | None] = field(default_factory=dict)

    def validate(self, upload: FeedbackUpload) -> tuple[list[UntimedLabel], FeedbackResult]:
        """The labels to keep, in the order in which they were sent, and the sender's result."""
        counts = dict.fromkeys(("accepted", "pending", "expired", "unknown", "invalid"), 0)
        refusals: list[Refusal] = []

        def refuse(row: int, outcome: str, message: str, code: str | None = None) -> None:
            if upload.single and outcome == "invalid":
                raise BadInput(message, code=code)
            counts[outcome] += 1
            refusals.append(Refusal(row=row, code=code or outcome, message=message))

        located: list[tuple[int, UntimedLabel, int | None, bool]] = []
        for row, item in upload.items:
            if isinstance(item, str):
                refuse(row, "invalid", item)
            else:
                target, model, may_arrive = self._locate(item)
                groups = (
                    encode_groups(tuple((a, g or "") for a, g in item.groups.items()))
                    if item.groups
                    else ""
                )
                located.append((row, (target, item.label, item.kind, groups), model, may_arrive))
        found = iter(self.look_up([sent[0] for _, sent, model, _ in located if model is None]))
        kept = []
        for row, sent, model, may_arrive in located:
            model = next(found) if model is None else model
            if model == EXPIRED:
                refuse(row, "expired", "its prediction has left the ledger")
            elif model == ABSENT and not may_arrive:
                refuse(row, "unknown", "no recorded prediction has this id")
            elif error := self._label_error(model, sent[1]):
                refuse(row, "invalid", error, "unknown_label")
            else:
                counts["pending" if model == ABSENT else "accepted"] += 1
                kept.append(sent)
        refusals.sort(key=lambda refusal: refusal.row)
        return kept, FeedbackResult(**counts, refusals=refusals)

    def _locate(self, item: Feedback) -> tuple[int, int | None, bool]:
        """The target, its model (None if it must be looked up), and whether it may still arrive."""
        if item.id and (decoded := self.signer.verify(item.id)):
            expired = decoded.time <= self.expired_until
            return decoded.address, EXPIRED if expired else decoded.model, True
        is_event_id = self.has_event_ids and bool(item.id) and not looks_minted(item.id or "")
        if item.input_id and not is_event_id:
            return input_keys([item.input_id]).item(), None, True
        return event_keys([item.id or ""]).item(), None, is_event_id

    def _label_error(self, key: int, label: str) -> str | None:
        """Why the label is not a class, or None. A pending one may be a class of any version."""
        if (key, label) not in self._label_errors:
            models = [self.models[key]] if key in self.models else list(self.models.values())
            error = None
            if models and all(model.class_of(label) is None for model in models):
                classes = models[-1].classes
                listed = ", ".join(classes[:10]) + (", …" if len(classes) > 10 else "")
                error = f"label {label[:60]!r} is not a class of {models[-1].tag} ({listed})"
            self._label_errors[key, label] = error
        return self._label_errors[key, label]
