"""Validates feedback against the ledger's predictions and the models' classes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from evenhand.core.errors import BadInput
from evenhand.core.model_version import ModelVersion
from evenhand.core.schemas.failures import Refusal
from evenhand.core.schemas.feedback import Feedback, FeedbackResult
from evenhand.monitoring.ledger.group_encoding import encode_groups
from evenhand.monitoring.ledger.ids import IdSigner, event_keys, input_keys, looks_minted
from evenhand.monitoring.ledger.transport import ABSENT, EXPIRED, LOST, UNANSWERED
from evenhand.monitoring.worker.uploads.feedback import FeedbackUpload

type UntimedLabel = tuple[int, str, str, str]
"""A `ReceivedLabel` without its time."""


class _Location(NamedTuple):
    """What an item's id says about its prediction."""

    target: int
    model: int = ABSENT
    ask: bool = True
    """Whether the monitor's look-up, if it answers, replaces `model`."""
    may_arrive: bool = True
    time: float = 0.0


@dataclass(frozen=True, slots=True, kw_only=True)
class FeedbackValidator:
    """Gives each item of one upload its outcome: accepted, pending, expired, unknown or invalid.

    A fresh signed id is checked locally. The monitor looks up the others, as a ledger that was
    restored or damaged may lack their predictions.
    """

    signer: IdSigner
    models: Mapping[int, ModelVersion]
    expired_until: float
    fresh_since: float
    look_up: Callable[[Sequence[int]], list[int]]
    has_event_ids: bool
    """Whether events bring ids of their own. If so, an id not minted here may still arrive."""
    missing: list[float] = field(default_factory=list)
    """When each prediction was made that `validate` found to be gone before its time."""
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

        located: list[tuple[int, UntimedLabel, _Location]] = []
        for row, item in upload.items:
            if isinstance(item, str):
                refuse(row, "invalid", item)
            else:
                place = self._locate(item)
                groups = (
                    encode_groups(tuple((a, g or "") for a, g in item.groups.items()))
                    if item.groups
                    else ""
                )
                located.append((row, (place.target, item.label, item.kind, groups), place))
        found = iter(self.look_up([place.target for _, _, place in located if place.ask]))
        kept = []
        for row, sent, place in located:
            if (model := next(found) if place.ask else UNANSWERED) == UNANSWERED:
                model = place.model
            if model == EXPIRED:
                refuse(row, "expired", "its prediction has left the ledger")
            elif model == LOST:
                self.missing.append(place.time)
                refuse(row, "expired", "its prediction was lost, as by a restore or by damage")
            elif model == ABSENT and not place.may_arrive:
                refuse(row, "unknown", "no recorded prediction in this state folder has this id")
            elif error := self._label_error(model, sent[1]):
                refuse(row, "invalid", error, "unknown_label")
            else:
                counts["pending" if model == ABSENT else "accepted"] += 1
                kept.append(sent)
        refusals.sort(key=lambda refusal: refusal.row)
        return kept, FeedbackResult(**counts, refusals=refusals)

    def _locate(self, item: Feedback) -> _Location:
        if item.id and (decoded := self.signer.verify(item.id)):
            if decoded.time <= self.expired_until:
                return _Location(decoded.address, EXPIRED, ask=False)
            return _Location(
                decoded.address,
                decoded.model,
                ask=decoded.time < self.fresh_since,
                time=decoded.time,
            )
        is_event_id = self.has_event_ids and bool(item.id) and not looks_minted(item.id or "")
        if item.input_id and not is_event_id:
            return _Location(input_keys([item.input_id]).item())
        return _Location(event_keys([item.id or ""]).item(), may_arrive=is_event_id)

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
